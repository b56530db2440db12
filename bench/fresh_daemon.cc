#include "bench/fresh_daemon.h"

#include <algorithm>
#include <chrono>
#include <thread>

#include "base/folder.h"
#include "base/status_macros.h"
#include "google/protobuf/util/json_util.h"

namespace hearth::bench {

absl::StatusOr<std::unique_ptr<FreshDaemon>> FreshDaemon::Start(const std::string& folder) {
  const std::string home = folder + "/daemon";
  // The commands then start with no digests remembered.
  ::setenv("HEARTH_HOME", home.c_str(), 1);  // NOLINT(concurrency-mt-unsafe)
  HEARTH_ASSIGN_OR_RETURN(Client client, Client::Connect({.home = home}));
  std::unique_ptr<FreshDaemon> daemon(new FreshDaemon(home, std::move(client)));
  while (true) {
    HEARTH_ASSIGN_OR_RETURN(const v1::NodeStatus status, daemon->client().GetStatus());
    if (std::ranges::all_of(status.devices(), [](const v1::DeviceStatus& device) {
          return device.has_worker_pid() || !device.worker_error().empty();
        })) {
      return daemon;
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
}

FreshDaemon::~FreshDaemon() {
  client_.Stop().IgnoreError();
  RemoveFolder(home_).IgnoreError();
}

absl::StatusOr<CommandRun> FreshDaemon::TimeJob(const std::vector<std::string>& arguments,
                                                const std::string& device) {
  std::vector<std::string> command = {"hearth", "--server", client_.address()};
  command.insert(command.end(), arguments.begin(), arguments.end());
  command.insert(command.end(), {"--device", device});
  HEARTH_ASSIGN_OR_RETURN(CommandRun run, TimeCommand(command));
  client_peak_bytes_ = std::max(client_peak_bytes_, run.peak_bytes);
  return run;
}

absl::StatusOr<JobRun> FreshDaemon::RunJob(const std::vector<std::string>& arguments,
                                           const std::string& device) {
  std::vector<std::string> with_json = arguments;
  with_json.emplace_back("--json");
  JobRun run;
  HEARTH_ASSIGN_OR_RETURN(run.command, TimeJob(with_json, device));
  if (!google::protobuf::util::JsonStringToMessage(run.command.out, &run.job).ok()) {
    return absl::InternalError("hearth printed no Job");
  }
  return run;
}

absl::StatusOr<int64_t> FreshDaemon::PeakBytes(const std::string& device) {
  HEARTH_ASSIGN_OR_RETURN(const v1::NodeStatus status, client_.GetStatus());
  HEARTH_ASSIGN_OR_RETURN(int64_t total, PeakBytesOf(status.pid()));
  for (const v1::DeviceStatus& candidate : status.devices()) {
    if (candidate.device().id() != device) continue;
    HEARTH_ASSIGN_OR_RETURN(const int64_t worker, PeakBytesOf(candidate.worker_pid()));
    total += worker;
  }
  return total + client_peak_bytes_;
}

}  // namespace hearth::bench
