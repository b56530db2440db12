#include <algorithm>
#include <memory>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "base/process.h"
#include "base/status_macros.h"
#include "base/text.h"
#include "base/version.h"
#include "client/cli/command.h"
#include "client/cli/print.h"
#include "proto/probe.h"

namespace hearth::cli {
namespace {

using Row = std::vector<std::string>;

void PrintExamination(const v1::NodeStatus& status) {
  std::vector<Row> devices;
  for (const v1::DeviceStatus& entry : status.devices()) {
    const v1::Device& device = entry.device();
    devices.push_back(
        {"  " + device.id(), absl::StrCat(device.name(), ", ", HumanBytes(device.memory_bytes()),
                                          "; ", device.detail())});
    if (!entry.worker_error().empty()) devices.push_back({"", entry.worker_error()});
  }
  PrintLine("Devices");
  PrintTable("ll", devices);

  std::vector<Row> findings;
  for (const v1::Finding& finding : status.findings()) {
    findings.push_back(
        {"  " + finding.subject(), finding.found() ? "found" : "missing", finding.detail()});
    if (!finding.advice().empty()) findings.push_back({"", "to do", finding.advice()});
  }
  PrintLine("Drivers and libraries");
  PrintTable("lll", findings);
}

// With no daemon to ask, the worker can still say what this machine has.
void ExamineLocally() {
  const std::string named = Environment("HEARTH_WORKER");
  const absl::StatusOr<internal::Probe> probe =
      ProbeWorker(named.empty() ? FindProgram("hearth-worker") : named);
  if (!probe.ok()) {
    PrintLine(
        absl::StrCat("No daemon answers, and no worker runs here: ", probe.status().message()));
    return;
  }
  v1::NodeStatus status;
  for (const v1::Device& device : probe->devices())
    *status.add_devices()->mutable_device() = device;
  *status.mutable_findings() = probe->findings();
  PrintLine("No daemon answers. This is what a worker finds on this machine.");
  PrintExamination(status);
}

absl::Status SelfTest(Client& client, bool json) {
  HEARTH_ASSIGN_OR_RETURN(const v1::SelfTestResponse response, client.SelfTest());
  if (json) {
    HEARTH_RETURN_IF_ERROR(PrintJson(response));
  } else {
    std::vector<Row> rows;
    for (const v1::SelfTestResult& result : response.results()) {
      rows.push_back({"  " + result.workload(), result.device(),
                      result.passed() ? "passed" : "FAILED", result.figures()});
    }
    PrintLine("Self-test");
    PrintTable("llll", rows);
  }
  const bool passed = std::ranges::all_of(response.results(), &v1::SelfTestResult::passed);
  return passed ? absl::OkStatus() : absl::InternalError("the self-test failed");
}

absl::Status Doctor(const Settings& settings, bool self_test) {
  if (!settings.json) PrintLine(absl::StrCat("hearth ", Version()));
  absl::StatusOr<Client> client = Client::Connect(settings.connect);
  // This waits for workers that are starting, so that the status shows those that cannot.
  if (client.ok()) client->ListResident().IgnoreError();
  const absl::StatusOr<v1::NodeStatus> status = client.ok() ? client->GetStatus() : client.status();
  if (!status.ok()) {
    if (!settings.json) ExamineLocally();
    return status.status();
  }
  if (settings.json) return self_test ? SelfTest(*client, /*json=*/true) : PrintJson(*status);
  PrintLine(absl::StrCat("hearthd ", status->version(), " at ", client->address()));
  PrintExamination(*status);
  return self_test ? SelfTest(*client, /*json=*/false) : absl::OkStatus();
}

Command DoctorCommand(Flags program) {
  const Flags flags =
      program.Command("doctor", "Show the devices and libraries found, and what is missing");
  const auto self_test = std::make_shared<bool>(false);
  flags.Switch("--self-test", "Also run every workload on every device, against the CPU",
               *self_test);
  return {flags, [self_test](const Settings& settings) { return Doctor(settings, *self_test); }};
}

const RegisterCommand kDoctor(DoctorCommand);

}  // namespace
}  // namespace hearth::cli
