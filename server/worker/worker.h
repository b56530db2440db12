#ifndef SERVER_WORKER_WORKER_H_
#define SERVER_WORKER_WORKER_H_

#include <atomic>
#include <chrono>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <vector>

#include "hearth/internal/worker.pb.h"
#include "proto/channel.h"
#include "server/worker/executor.h"

namespace hearth {

// Serves the daemon's calls on one device. See worker.proto.
//
// Its threads take turns to wait on the channel. The one that receives a call first makes sure that
// another is waiting, and then does the work itself, so no hand-over delays a small job.
class Worker {
 public:
  // Pooled memory goes back to the system after one to two times `idle_release` with no call.
  Worker(Channel& channel, Device& device, std::chrono::duration<double> idle_release);

  // Says that it is ready, and serves. When the channel closes or the device is beyond
  // use, it ends the process without waiting for running jobs.
  [[noreturn]] void Serve();

 private:
  using CancelFlag = std::shared_ptr<std::atomic<bool>>;

  [[noreturn]] void ServeCalls();
  // Waits for a call that needs a reply, and registers it.
  CancelFlag Receive(internal::Call& call);
  absl::Status Handle(const internal::Call& call, JobObserver& observer, internal::Reply& reply);
  absl::Status CheckTrusted(const v1::JobSpec& spec);
  void ListValues(const std::vector<ResidentCache::Listing>& values, internal::Reply& reply) const;
  void SendWithMemory(internal::Reply& reply);
  [[noreturn]] void ReleaseMemoryWhenIdle();

  Channel& channel_;
  Device& device_;
  const std::chrono::duration<double> idle_release_;
  Executor executor_;

  std::mutex verdicts_mutex_;
  // By workload, from its first job on a GPU.
  std::map<std::string, v1::SelfTestResult> verdicts_;

  std::mutex receive_mutex_;
  std::mutex send_mutex_;

  std::mutex mutex_;
  std::map<uint64_t, CancelFlag> running_;
  int spare_threads_ = 0;  // Those that are not working on a call.
  uint64_t finished_calls_ = 0;
};

void SetError(const absl::Status& status, internal::Reply& reply);

}  // namespace hearth

#endif  // SERVER_WORKER_WORKER_H_
