// `hearth status` and `hearth stop`.

#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "base/status_macros.h"
#include "base/text.h"
#include "client/cli/command.h"
#include "client/cli/print.h"
#include "client/cpp/endpoint.h"

namespace hearth::cli {
namespace {

std::string DescribeWorker(const v1::DeviceStatus& device) {
  if (!device.worker_error().empty()) return device.worker_error();
  return absl::StrCat(
      device.has_worker_pid() ? absl::StrCat("pid ", device.worker_pid()) : "starting", ", ",
      Count(device.worker_restarts(), "restart"));
}

void PrintDevice(const v1::DeviceStatus& device) {
  const v1::MemoryUsage& memory = device.memory();
  PrintLine(absl::StrCat(device.device().id(), ": ", device.device().name()));
  std::vector<std::vector<std::string>> rows = {
      {"  Worker", DescribeWorker(device)},
      {"  Jobs",
       absl::StrCat(device.running_jobs(), " running, ", device.queued_jobs(), " queued")}};
  if (device.has_memory()) {
    rows.push_back({"  Memory", absl::StrCat(HumanBytes(memory.used_bytes()), " of a budget of ",
                                             HumanBytes(memory.budget_bytes()))});
    rows.push_back({"  Resident",
                    absl::StrCat(HumanBytes(memory.resident_bytes()), " in ",
                                 Count(memory.resident_values(), "value"), "; ",
                                 WithCommas(memory.hits()), " hit, ", WithCommas(memory.misses()),
                                 " built, ", WithCommas(memory.evictions()), " evicted")});
  }
  PrintTable("ll", rows);
}

absl::Status ShowStatus(const Settings& settings) {
  HEARTH_ASSIGN_OR_RETURN(Client client, Client::Connect(settings.connect));
  HEARTH_ASSIGN_OR_RETURN(const v1::NodeStatus status, client.GetStatus());
  if (settings.json) return PrintJson(status);
  PrintTable("ll",
             {{"Daemon", absl::StrCat("hearthd ", status.version(), ", pid ", status.pid(), ", up ",
                                      HumanSeconds(status.uptime_seconds()),
                                      status.draining() ? ", stopping" : "")},
              {"Address", client.address()},
              {"You", status.principal()},
              {"Traffic", absl::StrCat(HumanBytes(status.uploaded_bytes()), " uploaded, ",
                                       HumanBytes(status.downloaded_bytes()), " downloaded")}});
  for (const v1::DeviceStatus& device : status.devices()) {
    PrintLine();
    PrintDevice(device);
  }
  return absl::OkStatus();
}

absl::Status Stop(const Settings& settings) {
  ConnectOptions options = settings.connect;
  options.start_daemon = false;
  HEARTH_ASSIGN_OR_RETURN(const Endpoint endpoint, ChooseEndpoint(options));
  absl::StatusOr<Client> client = Client::Connect(options);
  const absl::StatusOr<v1::DrainResponse> stopped = client.ok() ? client->Stop() : client.status();
  // A private daemon comes and goes by itself, so to find it gone is no failure.
  const bool absent = endpoint.is_private() && absl::IsUnavailable(stopped.status());
  if (!stopped.ok() && !absent) return stopped.status();
  if (settings.json) return PrintJson(stopped.value_or(v1::DrainResponse()));
  PrintLine(absent ? "No daemon is running in " + endpoint.state
                   : absl::StrCat("Stopped the daemon with pid ", stopped->pid()));
  return absl::OkStatus();
}

Command StatusCommand(Flags program) {
  return {program.Command("status", "Show the daemon, its devices and their queues"), ShowStatus};
}

Command StopCommand(Flags program) {
  return {program.Command("stop", "Stop the daemon once its jobs have ended"), Stop};
}

const RegisterCommand kStatus(StatusCommand);
const RegisterCommand kStop(StopCommand);

}  // namespace
}  // namespace hearth::cli
