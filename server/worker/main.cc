// hearth-worker. Only hearthd starts it: see worker.proto for its arguments.

#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <gemmi/version.hpp>
#include <string>
#include <vector>

#include "absl/strings/numbers.h"
#include "base/version.h"
#include "kernels/device/cpu/machine.h"
#include "server/worker/worker.h"
#include "server/workloads/diffuse/formats/chemfiles.h"

namespace hearth {
namespace {

struct Arguments {
  std::string device;
  int socket = -1;
  DeviceOptions options;
  double idle_release_seconds = 600;
};

bool Parse(const std::vector<std::string>& words, Arguments& arguments) {
  for (size_t i = 0; i + 1 < words.size(); i += 2) {
    const std::string& flag = words[i];
    const std::string& value = words[i + 1];
    if (flag == "--device") {
      arguments.device = value;
    } else if (!(flag == "--socket" && absl::SimpleAtoi(value, &arguments.socket)) &&
               !(flag == "--threads" && absl::SimpleAtoi(value, &arguments.options.threads)) &&
               !(flag == "--budget" && absl::SimpleAtoi(value, &arguments.options.budget_bytes)) &&
               !(flag == "--idle-release" &&
                 absl::SimpleAtod(value, &arguments.idle_release_seconds))) {
      return false;
    }
  }
  return words.size() % 2 == 0 && !arguments.device.empty() && arguments.socket >= 0;
}

int Probe() {
  Inventory inventory = FindDevices();
  inventory.findings.push_back({.subject = "gemmi", .found = true, .detail = GEMMI_VERSION});
  const absl::StatusOr<std::string> chemfiles = diffuse::formats::ChemfilesVersion();
  inventory.findings.push_back(
      {.subject = "chemfiles",
       .found = chemfiles.ok(),
       .detail = chemfiles.value_or("TRR, DCD and NetCDF trajectories cannot be read"),
       .advice = chemfiles.ok() ? "" : diffuse::formats::kChemfilesAdvice});
  internal::Probe probe;
  probe.set_version(Version());
  for (const DeviceInfo& device : inventory.devices) *probe.add_devices() = DeviceMessage(device);
  for (const Finding& finding : inventory.findings) {
    v1::Finding& message = *probe.add_findings();
    message.set_subject(finding.subject);
    message.set_found(finding.found);
    message.set_detail(finding.detail);
    message.set_advice(finding.advice);
  }
  return Channel(File(STDOUT_FILENO, "standard output")).Send(probe).ok() ? 0 : 1;
}

int Main(const std::vector<std::string>& words) {
  std::signal(SIGPIPE, SIG_IGN);
  if (words == std::vector<std::string>{"--probe"}) return Probe();
  Arguments arguments;
  if (!Parse(words, arguments)) {
    std::fputs("hearth-worker is started by hearthd; run `hearth --help`\n", stderr);
    return 2;
  }
  if (arguments.options.threads > 0) cpu::LimitUsableCores(arguments.options.threads);
  Channel channel(File(arguments.socket, "the daemon's socket"));
  const auto device = Device::Open(arguments.device, arguments.options);
  if (!device.ok()) {
    internal::Reply reply;
    SetError(device.status(), reply);
    channel.Send(reply).IgnoreError();
    return 1;
  }
  const std::chrono::duration<double> idle_release(
      std::clamp(arguments.idle_release_seconds, 0.01, 1e9));
  Worker(channel, **device, idle_release).Serve();
}

}  // namespace
}  // namespace hearth

int main(int argc, char** argv) { return hearth::Main({argv + 1, argv + argc}); }
