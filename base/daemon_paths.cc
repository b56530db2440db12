#include "base/daemon_paths.h"

#include <unistd.h>

#include <array>
#include <climits>

#include "base/file.h"
#include "base/process.h"

namespace hearth {

absl::StatusOr<std::string> UserStateFolder() {
  // Not XDG_RUNTIME_DIR: it differs between a login, cron and a batch job, and goes at logout.
  std::string base = Environment("XDG_STATE_HOME");
  if (!base.starts_with('/')) {
    const std::string home = Environment("HOME");
    if (!home.starts_with('/')) {
      return absl::InvalidArgumentError(
          "HOME is not set; set HEARTH_HOME to a folder for the daemon");
    }
    base = home + "/.local/state";
  }
  // The nodes of a cluster share home folders.
  std::array<char, HOST_NAME_MAX + 1> host{};
  if (::gethostname(host.data(), host.size()) != 0) return ErrnoStatus("cannot name this host");
  return base + "/hearth/" + host.data();
}

}  // namespace hearth
