#ifndef SERVER_WORKLOADS_DIFFUSE_WORKLOAD_H_
#define SERVER_WORKLOADS_DIFFUSE_WORKLOAD_H_

// Structure factors of a model, and their statistics over a trajectory. See Workload for the
// contracts.

#include "server/workloads/workload.h"

namespace hearth::diffuse {

absl::Status PlanSfcalc(PlanContext& context, v1::JobPlan& plan);
absl::Status RunSfcalc(JobContext& context, const v1::JobSpec& spec, v1::Job& job);
absl::Status TestSfcalc(const RunJob& on_device, const RunJob& on_cpu, const std::string& folder,
                        v1::SelfTestResult& result);

absl::Status PlanDiffuse(PlanContext& context, v1::JobPlan& plan);
absl::Status RunDiffuse(JobContext& context, const v1::JobSpec& spec, v1::Job& job);
absl::Status TestDiffuse(const RunJob& on_device, const RunJob& on_cpu, const std::string& folder,
                         v1::SelfTestResult& result);

}  // namespace hearth::diffuse

#endif  // SERVER_WORKLOADS_DIFFUSE_WORKLOAD_H_
