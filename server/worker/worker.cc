#include "server/worker/worker.h"

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <thread>

#include "absl/strings/str_cat.h"
#include "base/text.h"
#include "server/worker/self_test.h"
#include "server/worker/workloads.h"

namespace hearth {
namespace {

// Passes a job's events to the daemon. If the daemon has gone, the receiving thread finds out.
class Relay final : public JobObserver {
 public:
  Relay(Channel& channel, uint64_t call, const std::atomic<bool>& cancelled)
      : channel_(channel), call_(call), cancelled_(cancelled) {}

  bool Cancelled() override { return cancelled_.load(); }

  void OnProgress(const std::string& stage, std::optional<double> fraction) override {
    internal::Reply reply;
    reply.mutable_progress()->set_stage(stage);
    if (fraction) reply.mutable_progress()->set_fraction(*fraction);
    Send(reply);
  }

  void OnWarning(const std::string& text) override {
    internal::Reply reply;
    reply.set_warning(text);
    Send(reply);
  }

 private:
  void Send(internal::Reply& reply) {
    reply.set_call(call_);
    channel_.Send(reply).IgnoreError();
  }

  Channel& channel_;
  uint64_t call_;
  const std::atomic<bool>& cancelled_;
};

}  // namespace

void SetError(const absl::Status& status, internal::Reply& reply) {
  reply.mutable_error()->set_code(static_cast<int32_t>(status.code()));
  reply.mutable_error()->set_message(Printable(std::string(status.message())));
}

Worker::Worker(Channel& channel, Device& device, std::chrono::duration<double> idle_release)
    : channel_(channel), device_(device), idle_release_(idle_release), executor_(device) {
  executor_.EvictOnDemand();
}

void Worker::Serve() {
  internal::Reply ready;
  *ready.mutable_ready() = DeviceMessage(device_.info());
  SendWithMemory(ready);
  spare_threads_ = 1;
  std::thread(&Worker::ServeCalls, this).detach();
  ReleaseMemoryWhenIdle();
}

void Worker::ServeCalls() {
  while (true) {
    internal::Call call;
    const CancelFlag cancelled = Receive(call);
    Relay relay(channel_, call.id(), *cancelled);
    internal::Reply reply;
    reply.set_call(call.id());
    const absl::Status status = Handle(call, relay, reply);
    const absl::Status health = status.ok() ? status : device_.Health();
    if (!status.ok()) SetError(status, reply);
    if (!health.ok()) reply.mutable_error()->set_fatal(true);
    {
      const std::scoped_lock lock(mutex_);
      running_.erase(call.id());
      ++spare_threads_;
      ++finished_calls_;
    }
    SendWithMemory(reply);
    if (!health.ok()) {
      std::fprintf(stderr, "hearth-worker: %s\n", health.ToString().c_str());
      std::_Exit(EXIT_FAILURE);
    }
  }
}

Worker::CancelFlag Worker::Receive(internal::Call& call) {
  const std::scoped_lock turn(receive_mutex_);
  while (channel_.Receive(call).ok()) {
    const std::scoped_lock lock(mutex_);
    if (call.has_cancel()) {
      if (const auto found = running_.find(call.id()); found != running_.end()) {
        found->second->store(true);
      }
      continue;
    }
    if (spare_threads_ == 1) {
      std::thread(&Worker::ServeCalls, this).detach();
    } else {
      --spare_threads_;
    }
    return running_[call.id()] = std::make_shared<std::atomic<bool>>(false);
  }
  std::_Exit(EXIT_SUCCESS);
}

absl::Status Worker::Handle(const internal::Call& call, JobObserver& observer,
                            internal::Reply& reply) {
  const std::string& principal = call.principal();
  switch (call.kind_case()) {
    case internal::Call::kPlan: {
      HEARTH_ASSIGN_OR_RETURN(*reply.mutable_plan(),
                              executor_.Plan(principal, call.plan(), observer));
      break;
    }
    case internal::Call::kRun: {
      HEARTH_RETURN_IF_ERROR(CheckTrusted(call.run().spec()));
      HEARTH_ASSIGN_OR_RETURN(*reply.mutable_job(), executor_.Run(principal, call.run(), observer));
      break;
    }
    case internal::Call::kListResident:
      ListValues(executor_.cache().List(principal), reply);
      break;
    case internal::Call::kEvict:
      if (call.evict().keys().empty()) ListValues(executor_.cache().Evict(principal, ""), reply);
      for (const std::string& key : call.evict().keys()) {
        ListValues(executor_.cache().Evict(principal, key), reply);
      }
      device_.ReleasePooledMemory();
      break;
    case internal::Call::kSelfTest:
      for (v1::SelfTestResult& result : RunSelfTests(device_)) {
        *reply.mutable_self_test()->add_results() = std::move(result);
      }
      break;
    default:
      return absl::UnimplementedError("the worker is of another build than the daemon");
  }
  return absl::OkStatus();
}

absl::Status Worker::CheckTrusted(const v1::JobSpec& spec) {
  const auto* workload = std::ranges::find(kWorkloads, spec.workload_case(), &Workload::request);
  if (device_.info().kind == DeviceKind::kCpu || workload == kWorkloads.end())
    return absl::OkStatus();
  // A test that could not run, say for want of memory, leaves no verdict and is tried again.
  const std::scoped_lock lock(verdicts_mutex_);
  if (!verdicts_.contains(workload->name)) {
    HEARTH_ASSIGN_OR_RETURN(v1::SelfTestResult result, RunSelfTest(*workload, device_));
    verdicts_[workload->name] = std::move(result);
  }
  const v1::SelfTestResult& verdict = verdicts_[workload->name];
  if (verdict.passed()) return absl::OkStatus();
  return absl::InternalError(absl::StrCat(workload->name, " failed its self-test on ",
                                          device_.info().id, " (", verdict.figures(),
                                          "); use --device cpu"));
}

void Worker::ListValues(const std::vector<ResidentCache::Listing>& values,
                        internal::Reply& reply) const {
  internal::ResidentList& list = *reply.mutable_resident();
  for (const ResidentCache::Listing& listing : values) {
    v1::ResidentValue& value = *list.add_values();
    value.set_kind(listing.key.kind);
    value.set_key(listing.key.digest);
    value.set_bytes(listing.bytes);
    value.set_hits(listing.hits);
    value.set_build_seconds(listing.build_seconds);
    value.set_leased(listing.leased);
    value.set_device(device_.info().id);
  }
}

void Worker::SendWithMemory(internal::Reply& reply) {
  // Under the lock, so that the daemon never sees the counts go down.
  const std::scoped_lock lock(send_mutex_);
  const ResidentCache::Totals totals = executor_.cache().totals();
  v1::MemoryUsage& memory = *reply.mutable_memory();
  memory.set_budget_bytes(device_.budget_bytes());
  memory.set_used_bytes(device_.used_bytes());
  memory.set_resident_bytes(totals.bytes);
  memory.set_resident_values(totals.values);
  memory.set_hits(totals.hits);
  memory.set_misses(totals.misses);
  memory.set_evictions(totals.evictions);
  channel_.Send(reply).IgnoreError();
}

void Worker::ReleaseMemoryWhenIdle() {
  uint64_t seen = 0;
  uint64_t released = 0;
  while (true) {
    std::this_thread::sleep_for(idle_release_);
    std::unique_lock lock(mutex_);
    const bool idle = running_.empty() && std::exchange(seen, finished_calls_) == finished_calls_;
    lock.unlock();
    if (idle && std::exchange(released, seen) != seen) device_.ReleasePooledMemory();
  }
}

}  // namespace hearth
