#ifndef SERVER_DAEMON_NODE_H_
#define SERVER_DAEMON_NODE_H_

#include <chrono>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "hearth/internal/worker.pb.h"
#include "hearth/v1/node.pb.h"
#include "server/daemon/caller.h"
#include "server/daemon/options.h"
#include "server/daemon/worker.h"
#include "server/scheduler/device_queue.h"

namespace hearth {

// One device, with the process that drives it and the jobs that want it.
struct DeviceSlot {
  DeviceSlot(const DaemonOptions& options, const v1::Device& device)
      : kind(device.kind()), worker(options, device) {}

  const std::string kind;
  Worker worker;
  DeviceQueue queue;
};

// Waits until `place` has its turn, or fails with CANCELLED.
absl::Status AwaitTurn(const Caller& caller, DeviceQueue::Place& place);

// The devices of this machine. Safe to call from any thread.
class Node {
 public:
  // Starts a worker for each device that `probe` lists.
  Node(const DaemonOptions& options, const internal::Probe& probe);

  // The device that JobSpec.device asks for. An error says why there is none.
  absl::StatusOr<DeviceSlot*> Pick(const std::string& name) const;

  // What the daemon knows of itself and its devices; nothing about callers, jobs or transfers.
  v1::NodeStatus Status() const;

  // A device whose worker cannot start holds nothing, and is passed over.
  absl::StatusOr<v1::ListResidentResponse> ListResident(const Caller& caller) const;
  absl::StatusOr<v1::EvictResponse> Evict(const Caller& caller,
                                          const v1::EvictRequest& request) const;

  // A device that cannot run its test gets a failed result.
  absl::StatusOr<v1::SelfTestResponse> SelfTest(const Caller& caller) const;

 private:
  DeviceSlot* Find(const std::string& id_or_kind) const;
  absl::Status ExplainMissing(const std::string& name) const;
  absl::StatusOr<internal::ResidentList> AskAll(const Caller& caller,
                                                const internal::Call& call) const;

  const std::chrono::steady_clock::time_point started_ = std::chrono::steady_clock::now();
  v1::NodeStatus fixed_status_;
  std::vector<std::unique_ptr<DeviceSlot>> slots_;
};

}  // namespace hearth

#endif  // SERVER_DAEMON_NODE_H_
