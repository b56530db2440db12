#include "server/daemon/options.h"

#include <arpa/inet.h>

#include <charconv>
#include <filesystem>
#include <iostream>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "base/byte_size.h"
#include "base/daemon_paths.h"
#include "base/flags.h"
#include "base/process.h"
#include "base/status_macros.h"
#include "base/version.h"

namespace hearth {
namespace {

constexpr int kMaxThreads = 1024;
constexpr int kMaxSeconds = 1'000'000'000;

template <class Number>
absl::StatusOr<Number> ParseBetween(const std::string& text, Number least, Number most) {
  Number number{};
  HEARTH_RETURN_IF_ERROR(ParseFlagValue(text, number));
  if (number >= least && number <= most) return number;
  return absl::InvalidArgumentError(absl::StrCat(text, " is not between ", least, " and ", most));
}

absl::StatusOr<int> ParseThreads(const std::string& text) {
  return ParseBetween(text, 1, kMaxThreads);
}

absl::StatusOr<int> ParseWholeSeconds(const std::string& text) {
  return ParseBetween(text, 1, kMaxSeconds);
}

absl::StatusOr<DaemonOptions::Seconds> ParseSeconds(const std::string& text) {
  HEARTH_ASSIGN_OR_RETURN(const double seconds, ParseBetween<double>(text, 0, kMaxSeconds));
  return DaemonOptions::Seconds(seconds);
}

absl::StatusOr<mode_t> ParseMode(const std::string& text) {
  mode_t mode = 0;
  const char* end = text.data() + text.size();
  const std::from_chars_result result = std::from_chars(text.data(), end, mode, 8);
  if (result.ec == std::errc() && result.ptr == end && mode <= 0777) return mode;
  return absl::InvalidArgumentError("'" + text + "' is not an octal mode such as 0660");
}

absl::StatusOr<std::string> ParsePath(const std::string& text) {
  std::error_code error;
  std::string path = std::filesystem::absolute(text, error);
  if (error) return absl::InvalidArgumentError("'" + text + "' is not a usable path");
  return path;
}

absl::StatusOr<std::string> ParseAddress(const std::string& text) {
  const size_t colon = text.rfind(':');
  int port = -1;
  if (colon == 0 || colon == std::string::npos ||
      !absl::SimpleAtoi(text.substr(colon + 1), &port) || port < 0 || port > 65535) {
    return absl::InvalidArgumentError("'" + text + "' is not HOST:PORT, such as 127.0.0.1:9464");
  }
  const std::string host = text.substr(0, colon);
  return absl::StrCat(host == "localhost" ? "127.0.0.1" : host, ":", port);
}

absl::StatusOr<std::string> ParseLoopbackAddress(const std::string& text) {
  HEARTH_ASSIGN_OR_RETURN(std::string address, ParseAddress(text));
  const std::string host = address.substr(0, address.rfind(':'));
  in_addr number{};
  if (host == "[::1]" || (::inet_pton(AF_INET, host.c_str(), &number) == 1 &&
                          ntohl(number.s_addr) >> 24 == IN_LOOPBACKNET)) {
    return address;
  }
  return absl::InvalidArgumentError(
      host + " is not a loopback address, and hearthd has no TLS; use 127.0.0.1 and an SSH tunnel");
}

template <class Target, class Parse>
Flags::Parser Into(Target& target, Parse parse) {
  return [&target, parse](const std::string& text) -> absl::Status {
    HEARTH_ASSIGN_OR_RETURN(target, parse(text));
    return absl::OkStatus();
  };
}

}  // namespace

std::optional<int> ParseDaemonOptions(int argc, const char* const* argv, DaemonOptions& options) {
  const CommandLine line("hearthd", "Serves hearth jobs on this machine's devices.", Version());
  const Flags flags = line.flags();
  flags
      .Custom("--state", "FOLDER", "Where blobs and jobs are kept (default: where `hearth` looks)",
              Into(options.state, ParsePath))
      .OrEnvironment("HEARTH_HOME");
  flags.Custom("--socket", "PATH", "The Unix socket (default: hearth.sock in the state folder)",
               Into(options.socket, ParsePath));
  flags.Custom("--socket-mode", "MODE", "Who may connect to the socket (default: 0600)",
               Into(options.socket_mode, ParseMode));
  flags.Custom("--listen", "HOST:PORT", "Also serve on a loopback TCP port, to any local user",
               Into(options.listen, ParseLoopbackAddress));
  flags.Custom("--metrics", "HOST:PORT", "Serve Prometheus metrics at /metrics",
               Into(options.metrics, ParseAddress));
  flags
      .Custom("--worker", "PATH", "The worker program (default: hearth-worker beside hearthd)",
              Into(options.worker, ParsePath))
      .OrEnvironment("HEARTH_WORKER");
  flags
      .Custom("--threads", "N", "CPU threads of each worker (default: one per core)",
              Into(options.threads, ParseThreads))
      .OrEnvironment("HEARTH_THREADS");
  flags
      .Custom("--budget", "SIZE", "Memory that each worker may hold on its device, such as 8G",
              Into(options.budget_bytes, ParseByteSize))
      .OrEnvironment("HEARTH_BUDGET");
  flags.Custom("--idle-release", "SECONDS", "Idle time after which a worker gives memory back",
               Into(options.idle_release_seconds, ParseWholeSeconds));
  flags.Custom("--idle-exit", "SECONDS", "Idle time after which the daemon exits (default: never)",
               Into(options.idle_exit, ParseSeconds));
  flags.Custom("--cancel-grace", "SECONDS",
               "Time that a worker has to stop a cancelled job before it is killed (default: 5)",
               Into(options.cancel_grace, ParseSeconds));
  flags.Custom("--watchdog", "SECONDS",
               "Time without a checkpoint after which a job's worker is killed (default: 600)",
               Into(options.watchdog, ParseSeconds));
  flags.Custom("--stop-grace", "SECONDS", "Time that jobs have to end after SIGTERM (default: 30)",
               Into(options.stop_grace, ParseSeconds));
  flags.Switch("--log-jobs", "Log every job, and not only those that fail", options.log_jobs);
  flags.Switch("--background", "Return once serving, and log to hearthd.log in the state folder",
               options.background);
  if (const std::optional<int> exit_code = line.Parse(argc, argv)) return exit_code;

  if (options.state.empty()) {
    const absl::StatusOr<std::string> state = UserStateFolder();
    if (!state.ok()) {
      std::cerr << "hearthd: " << state.status().message() << '\n';
      return 2;
    }
    options.state = *state;
  }
  if (options.socket.empty()) options.socket = DefaultSocketPath(options.state);
  if (options.worker.empty()) options.worker = ParsePath(FindProgram("hearth-worker")).value_or("");
  return std::nullopt;
}

}  // namespace hearth
