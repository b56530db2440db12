#include "server/daemon/node.h"

#include <unistd.h>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "base/status_macros.h"
#include "base/text.h"
#include "base/version.h"
#include "server/daemon/request_checks.h"

namespace hearth {
namespace {

v1::Finding WorkerFinding(const std::string& path, const std::string& version) {
  v1::Finding finding;
  finding.set_subject("hearth-worker");
  finding.set_found(version == Version());
  finding.set_detail(Printable(absl::StrCat(version, " at ", path)));
  if (!finding.found()) {
    finding.set_advice(absl::StrCat("hearthd is ", Version(), "; install both from one build"));
  }
  return finding;
}

}  // namespace

absl::Status AwaitTurn(const Caller& caller, DeviceQueue::Place& place) {
  while (!place.WaitForTurn(Caller::kCancelPoll)) {
    if (caller.cancelled()) return absl::CancelledError("the job was cancelled in the queue");
  }
  return absl::OkStatus();
}

Node::Node(const DaemonOptions& options, const internal::Probe& probe) {
  fixed_status_.set_pid(::getpid());
  fixed_status_.set_version(Version());
  *fixed_status_.mutable_findings() = probe.findings();
  *fixed_status_.add_findings() = WorkerFinding(options.worker, probe.version());
  if (options.threads) fixed_status_.set_threads(*options.threads);
  if (options.budget_bytes) fixed_status_.set_budget_bytes(*options.budget_bytes);
  if (const char* gpus = std::getenv("CUDA_VISIBLE_DEVICES"))
    fixed_status_.set_visible_gpus(Printable(gpus));
  for (const v1::Device& device : probe.devices()) {
    slots_.push_back(std::make_unique<DeviceSlot>(options, device));
  }
}

DeviceSlot* Node::Find(const std::string& id_or_kind) const {
  for (const auto& slot : slots_) {
    if (slot->worker.device_id() == id_or_kind || slot->kind == id_or_kind) return slot.get();
  }
  return nullptr;
}

absl::StatusOr<DeviceSlot*> Node::Pick(const std::string& name) const {
  if (DeviceSlot* slot = Find(name == "auto" ? "cuda" : name)) return slot;
  if (name == "auto") return slots_.front().get();
  return ExplainMissing(name);
}

absl::Status Node::ExplainMissing(const std::string& name) const {
  if ((name == "cuda" || name.starts_with("cuda:")) && Find("cuda") == nullptr) {
    std::string message = "this node has no CUDA device";
    for (const v1::Finding& finding : fixed_status_.findings()) {
      if (finding.subject() != "CUDA") continue;
      absl::StrAppend(&message, ": ", finding.detail(), "; ", finding.advice());
    }
    return absl::FailedPreconditionError(message);
  }
  const std::string known = absl::StrJoin(
      slots_, ", ", [](std::string* out, const auto& slot) { *out += slot->worker.device_id(); });
  return absl::InvalidArgumentError(
      absl::StrCat("this node has no device ", Quoted(name), "; use auto or one of: ", known));
}

v1::NodeStatus Node::Status() const {
  v1::NodeStatus status = fixed_status_;
  status.set_uptime_seconds(
      std::chrono::duration<double>(std::chrono::steady_clock::now() - started_).count());
  for (const auto& slot : slots_) {
    v1::DeviceStatus& device = *status.add_devices() = slot->worker.Status();
    const DeviceQueue::Load load = slot->queue.load();
    device.set_running_jobs(load.running);
    device.set_queued_jobs(load.queued);
  }
  return status;
}

absl::StatusOr<internal::ResidentList> Node::AskAll(const Caller& caller,
                                                    const internal::Call& call) const {
  internal::ResidentList all;
  for (const auto& slot : slots_) {
    const absl::StatusOr<internal::Reply> reply = slot->worker.Call(caller, call);
    if (absl::IsAborted(reply.status()) || !slot->worker.Status().worker_error().empty()) continue;
    if (!reply.ok()) return reply.status();
    all.MergeFrom(reply->resident());
  }
  return all;
}

absl::StatusOr<v1::ListResidentResponse> Node::ListResident(const Caller& caller) const {
  internal::Call call;
  call.mutable_list_resident();
  HEARTH_ASSIGN_OR_RETURN(const internal::ResidentList list, AskAll(caller, call));
  v1::ListResidentResponse response;
  *response.mutable_values() = list.values();
  return response;
}

absl::StatusOr<v1::EvictResponse> Node::Evict(const Caller& caller,
                                              const v1::EvictRequest& request) const {
  for (const std::string& key : request.keys()) {
    if (key.empty() || key.find_first_not_of("0123456789abcdef") != std::string::npos) {
      return absl::InvalidArgumentError(Quoted(key) +
                                        " is not the start of a key; `hearth cache` lists them");
    }
  }
  internal::Call call;
  *call.mutable_evict()->mutable_keys() = request.keys();
  HEARTH_ASSIGN_OR_RETURN(const internal::ResidentList list, AskAll(caller, call));
  v1::EvictResponse response;
  *response.mutable_evicted() = list.values();
  return response;
}

absl::StatusOr<v1::SelfTestResponse> Node::SelfTest(const Caller& caller) const {
  internal::Call call;
  call.mutable_self_test();
  v1::SelfTestResponse response;
  for (const auto& slot : slots_) {
    DeviceQueue::Place place(slot->queue);
    HEARTH_RETURN_IF_ERROR(AwaitTurn(caller, place));
    const absl::StatusOr<internal::Reply> reply = slot->worker.Call(caller, call);
    if (absl::IsCancelled(reply.status())) return reply.status();
    if (reply.ok()) {
      response.mutable_results()->MergeFrom(reply->self_test().results());
    } else {
      v1::SelfTestResult& result = *response.add_results();
      result.set_workload("all");
      result.set_device(slot->worker.device_id());
      result.set_figures(std::string(reply.status().message()));
    }
  }
  return response;
}

}  // namespace hearth
