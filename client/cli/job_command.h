#ifndef CLIENT_CLI_JOB_COMMAND_H_
#define CLIENT_CLI_JOB_COMMAND_H_

#include <functional>
#include <optional>
#include <string>

#include "absl/status/status.h"
#include "client/cli/command.h"

namespace hearth::cli {

// What the commands of all workloads share: --device and --dry-run, progress, warnings, Ctrl-C and
// the report.
class JobCommand {
 public:
  // The object must not move afterwards.
  void AddFlags(Flags flags);

  // Runs or plans the job. `print_result` shows the workload's own part of it to a person.
  absl::Status Run(const Settings& settings, JobRequest request,
                   const std::function<void(const v1::Job&)>& print_result) const;

 private:
  std::optional<std::string> device_;
  bool dry_run_ = false;
};

}  // namespace hearth::cli

#endif  // CLIENT_CLI_JOB_COMMAND_H_
