#ifndef SERVER_DAEMON_JOB_RUNNER_H_
#define SERVER_DAEMON_JOB_RUNNER_H_

#include <atomic>
#include <cstdint>
#include <string>

#include "absl/status/statusor.h"
#include "hearth/v1/job.pb.h"
#include "server/daemon/caller.h"
#include "server/daemon/event_stream.h"
#include "server/daemon/job_folders.h"
#include "server/daemon/metrics.h"
#include "server/daemon/node.h"
#include "server/scheduler/admission.h"
#include "server/store/blob_store.h"

namespace hearth {

// Takes a job from its request to its stored outputs, on the calling thread: check, plan, queue,
// run, store. It knows no workload. Safe to call from any thread. Errors are as jobs.proto says.
class JobRunner {
 public:
  struct Parts {
    BlobStore& store;
    Node& node;
    Admission& admission;
    Metrics& metrics;
  };

  // Each job gets a folder under `folder`, which must be on the store's file system.
  JobRunner(const Parts& parts, std::string folder, bool log_successes);

  absl::StatusOr<v1::JobPlan> Plan(const Caller& caller, const v1::JobSpec& spec);

  // On success the last event in `events` is the Job.
  absl::Status Run(const Caller& caller, const v1::JobSpec& spec, EventStream& events);

 private:
  struct Work;

  absl::Status Accept(const v1::JobSpec& spec, Work& work);
  absl::Status FindInputs(Work& work) const;
  absl::StatusOr<v1::JobPlan> MakePlan(Work& work) const;
  absl::StatusOr<v1::Job> Execute(Work& work, EventStream& events) const;
  absl::Status StoreOutputs(const Work& work, v1::Job& job, EventStream& events) const;
  absl::Status Diagnose(Work& work, const absl::Status& failure) const;

  const Parts parts_;
  JobFolders folders_;
  const bool log_successes_;
  std::atomic<uint64_t> next_id_;
};

}  // namespace hearth

#endif  // SERVER_DAEMON_JOB_RUNNER_H_
