#ifndef TESTS_SUPPORT_PROCESS_H_
#define TESTS_SUPPORT_PROCESS_H_

#include <sys/types.h>

#include <chrono>
#include <functional>
#include <string>
#include <vector>

#include "base/process.h"

namespace hearth::testing {

// Far beyond what anything takes on a busy machine. It only turns a hang into a failure.
inline constexpr std::chrono::seconds kPatience(120);

// The command that runs a program built beside the test, with these "NAME=value" variables and
// without the user's own settings for hearth.
std::vector<std::string> CommandFor(const std::string& program,
                                    const std::vector<std::string>& arguments,
                                    const std::vector<std::string>& environment = {});

// Both end the test program if the command cannot be started.
CapturedProcess Start(const std::vector<std::string>& command);
ProcessResult RunToEnd(const std::vector<std::string>& command);

// Whether `condition` comes to hold within kPatience.
bool Eventually(const std::function<bool()>& condition);

// False for a zombie too.
bool IsRunning(pid_t pid);

}  // namespace hearth::testing

#endif  // TESTS_SUPPORT_PROCESS_H_
