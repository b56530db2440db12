#ifndef CLIENT_CLI_COMMAND_H_
#define CLIENT_CLI_COMMAND_H_

#include <functional>

#include "absl/status/status.h"
#include "base/flags.h"
#include "client/cpp/client.h"

namespace hearth::cli {

// What every command is given.
struct Settings {
  ConnectOptions connect;
  bool json = false;
};

// One word of `hearth`, with its flags.
struct Command {
  Flags flags;
  // Called after the parse, if the command was chosen.
  std::function<absl::Status(const Settings&)> run;
};

// Each adds its command to `program`.
Command MergeCommand(Flags program);
Command StatusCommand(Flags program);
Command CacheCommand(Flags program);
Command DoctorCommand(Flags program);
Command StopCommand(Flags program);

}  // namespace hearth::cli

#endif  // CLIENT_CLI_COMMAND_H_
