#ifndef SERVER_DAEMON_BACKGROUND_H_
#define SERVER_DAEMON_BACKGROUND_H_

#include <string>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "base/file.h"

namespace hearth {

// Moves the program into a new process with no terminal, whose output goes to the end of the file
// `log_path`. Call it before any thread starts.
//
// It returns in the new process, with a pipe for ReportStart(). The old process waits for that
// report, and exits: with 0, or with 1 after printing the error.
absl::StatusOr<File> MoveToBackground(const std::string& log_path);

void ReportStart(File pipe, const absl::Status& status);

}  // namespace hearth

#endif  // SERVER_DAEMON_BACKGROUND_H_
