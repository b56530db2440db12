#ifndef SERVER_WORKER_EXECUTOR_H_
#define SERVER_WORKER_EXECUTOR_H_

#include <string>

#include "absl/status/statusor.h"
#include "hearth/internal/worker.pb.h"
#include "kernels/device/device.h"
#include "server/runtime/job_context.h"
#include "server/runtime/resident_cache.h"

namespace hearth {

// Plans and runs jobs on one device, and keeps their resident values. Safe to call from any
// thread. An exception from a library becomes a status here.
class Executor {
 public:
  explicit Executor(Device& device) : device_(device) {}

  absl::StatusOr<v1::JobPlan> Plan(const std::string& principal, const internal::Task& task,
                                   JobObserver& observer);

  // `task.spec` must come from a plan.
  absl::StatusOr<v1::Job> Run(const std::string& principal, const internal::Task& task,
                              JobObserver& observer);

  // Plans and runs a job with no daemon. See RunJob.
  absl::StatusOr<v1::Job> RunFiles(v1::JobSpec spec, const std::string& folder);

  // Makes the device evict from this executor's cache when it is short of room. The executor must
  // then outlive every use of the device.
  void EvictOnDemand();

  ResidentCache& cache() { return cache_; }

 private:
  Device& device_;
  ResidentCache cache_;
};

v1::Device DeviceMessage(const DeviceInfo& info);

}  // namespace hearth

#endif  // SERVER_WORKER_EXECUTOR_H_
