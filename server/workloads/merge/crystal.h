#ifndef SERVER_WORKLOADS_MERGE_CRYSTAL_H_
#define SERVER_WORKLOADS_MERGE_CRYSTAL_H_

#include "kernels/merge/symmetry.h"
#include "server/workloads/common/cell.h"
#include "server/workloads/common/space_group.h"

namespace hearth::merge {

using crystal::AreSimilar;
using crystal::Cell;
using crystal::CheckCell;
using crystal::FindSpaceGroup;
using crystal::FormatCell;
using crystal::MeanCell;
using crystal::MetricOf;
using crystal::SpaceGroup;
using crystal::Symmetrise;

}  // namespace hearth::merge

#endif  // SERVER_WORKLOADS_MERGE_CRYSTAL_H_
