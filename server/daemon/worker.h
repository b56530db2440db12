#ifndef SERVER_DAEMON_WORKER_H_
#define SERVER_DAEMON_WORKER_H_

#include <condition_variable>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <thread>

#include "absl/status/statusor.h"
#include "hearth/internal/worker.pb.h"
#include "hearth/v1/node.pb.h"
#include "proto/channel.h"
#include "server/daemon/caller.h"
#include "server/daemon/options.h"

namespace hearth {

// Keeps a worker process running for one device, and carries calls to it. A process that ends is
// replaced, after a pause that grows while they keep ending. Safe to call from any thread.
class Worker {
 public:
  using UpdateHandler = std::function<void(const internal::Reply&)>;

  // Returns at once; calls wait for the process to be ready.
  Worker(const DaemonOptions& options, v1::Device device);
  // No call may be running.
  ~Worker();

  // Sends `call` on behalf of `caller` and returns its last reply. Progress and warnings go to
  // `on_update`, on this thread. Fails with
  //   ABORTED if, and only if, the process ended meanwhile;
  //   CANCELLED if the caller went away, once the worker has stopped or been killed for not doing
  //   so; the worker's own error, or INTERNAL if its code would mislead a client.
  absl::StatusOr<internal::Reply> Call(const Caller& caller, internal::Call call,
                                       const UpdateHandler& on_update = nullptr);

  // Without the numbers of jobs.
  v1::DeviceStatus Status() const;

  const std::string& device_id() const { return device_id_; }

 private:
  struct PendingCall;

  void Supervise();
  void RunProcess();
  absl::Status Serve(const std::shared_ptr<Channel>& channel, int pid);
  void Deliver(internal::Reply reply);
  void Disconnect(const std::string& reason);

  absl::Status AwaitReady(const Caller& caller, std::unique_lock<std::mutex>& lock);
  void Send(const internal::Call& call, std::unique_lock<std::mutex>& lock);
  absl::StatusOr<internal::Reply> AwaitReply(const Caller& caller, uint64_t id,
                                             const UpdateHandler& on_update,
                                             std::unique_lock<std::mutex>& lock);
  void Cancel(uint64_t id, std::unique_lock<std::mutex>& lock);

  const DaemonOptions options_;
  const std::string device_id_;

  mutable std::mutex mutex_;
  std::condition_variable state_changed_;
  v1::DeviceStatus status_;           // Has a pid only while the process takes calls.
  std::shared_ptr<Channel> channel_;  // Null between processes.
  std::string disconnect_reason_;     // Why the daemon gave this process up, if it did.
  std::map<uint64_t, std::shared_ptr<PendingCall>> pending_;
  uint64_t last_call_ = 0;
  int failures_ = 0;  // Processes that have ended since a call last succeeded.
  bool stopping_ = false;

  std::thread supervisor_;
};

}  // namespace hearth

#endif  // SERVER_DAEMON_WORKER_H_
