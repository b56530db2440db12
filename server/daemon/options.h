#ifndef SERVER_DAEMON_OPTIONS_H_
#define SERVER_DAEMON_OPTIONS_H_

#include <sys/types.h>

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>

namespace hearth {

// hearthd's command line: see --help. Paths are absolute.
struct DaemonOptions {
  using Seconds = std::chrono::duration<double>;

  std::string state;
  std::string socket;
  mode_t socket_mode = 0600;
  std::string listen;   // Empty for none.
  std::string metrics;  // Empty for none.
  bool background = false;
  bool log_jobs = false;
  std::optional<Seconds> idle_exit;
  Seconds stop_grace{30};

  std::string worker;
  std::optional<int> threads;
  std::optional<int64_t> budget_bytes;
  std::optional<int> idle_release_seconds;
  Seconds cancel_grace{5};
  Seconds watchdog{600};
};

// Fills `options`, or returns the code to exit with at once, having printed why.
std::optional<int> ParseDaemonOptions(int argc, const char* const* argv, DaemonOptions& options);

}  // namespace hearth

#endif  // SERVER_DAEMON_OPTIONS_H_
