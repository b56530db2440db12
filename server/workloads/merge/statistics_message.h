#ifndef SERVER_WORKLOADS_MERGE_STATISTICS_MESSAGE_H_
#define SERVER_WORKLOADS_MERGE_STATISTICS_MESSAGE_H_

#include "hearth/v1/merge.pb.h"
#include "kernels/merge/merging.h"

namespace hearth::merge {

v1::MergeStatistics StatisticsMessage(const Shell& shell, bool centrosymmetric);

v1::ErrorModel ErrorModelMessage(const ErrorModel& model);

}  // namespace hearth::merge

#endif  // SERVER_WORKLOADS_MERGE_STATISTICS_MESSAGE_H_
