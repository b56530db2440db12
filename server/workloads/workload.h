#ifndef SERVER_WORKLOADS_WORKLOAD_H_
#define SERVER_WORKLOADS_WORKLOAD_H_

#include <functional>
#include <string>

#include "absl/status/statusor.h"
#include "hearth/v1/job.pb.h"
#include "server/runtime/job_context.h"

namespace hearth {

// Plans and runs `spec` on some device. The names of its inputs are paths, and their digests are
// filled in. Outputs are written into `folder`.
using RunJob = std::function<absl::StatusOr<v1::Job>(v1::JobSpec spec, const std::string& folder)>;

// One kind of job. Its functions may run on several threads at once.
struct Workload {
  const char* name;
  v1::JobSpec::WorkloadCase request;

  // Checks `plan.spec` against the headers of its files, fills in its defaults, and sets the peaks
  // and warnings. Planning the resulting spec again changes nothing.
  absl::Status (*plan)(PlanContext& context, v1::JobPlan& plan);

  // Runs a spec that has been planned, and sets the job's result.
  absl::Status (*run)(JobContext& context, const v1::JobSpec& spec, v1::Job& job);

  // Runs a small case of its own making, in the empty `folder`, and sets `passed` and `figures`.
  absl::Status (*self_test)(const RunJob& on_device, const RunJob& on_cpu,
                            const std::string& folder, v1::SelfTestResult& result);
};

}  // namespace hearth

#endif  // SERVER_WORKLOADS_WORKLOAD_H_
