#ifndef BASE_PROCESS_H_
#define BASE_PROCESS_H_

#include <sys/types.h>

#include <chrono>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "base/file.h"

namespace hearth {

// How a process ended.
struct ProcessExit {
  int code = 0;  // As a shell gives it: 128 + `signal` after a signal.
  int signal = 0;

  // "exited with code 3" or "was killed by signal 9 (Killed)".
  std::string Describe() const;
};

// A child process, which is killed if it outlives the object. Use it from one thread at a time.
class Process {
 public:
  // Starts the program at `arguments[0]` in a session of its own, with default signal handling.
  // `descriptors` maps the child's numbers to ours. It inherits no others, and those of 0 to 2 that
  // are not listed read or write /dev/null.
  static absl::StatusOr<Process> Start(const std::vector<std::string>& arguments,
                                       const std::map<int, int>& descriptors);

  Process(Process&& other) noexcept;
  Process& operator=(Process&&) = delete;
  ~Process();

  pid_t pid() const { return pid_; }

  // Does nothing once the process has been waited for.
  void Signal(int signal) const;

  // Waits for the process to end, and kills it if that takes longer than `patience`.
  ProcessExit Wait(std::chrono::milliseconds patience);

 private:
  explicit Process(pid_t pid) : pid_(pid) {}

  pid_t pid_;
  std::optional<ProcessExit> exit_;
};

struct Pipe {
  static absl::StatusOr<Pipe> Create();

  File reader;
  File writer;
};

struct ProcessResult {
  ProcessExit exit;
  std::string out;
  std::string err;
};

// A child whose standard output and error are collected.
class CapturedProcess {
 public:
  static absl::StatusOr<CapturedProcess> Start(const std::vector<std::string>& arguments);

  const Process& process() const { return process_; }

  // Reads until both streams close and waits for the exit. Kills the child after `patience`.
  ProcessResult Finish(std::chrono::milliseconds patience);

 private:
  CapturedProcess(Process process, File out, File err);

  Process process_;
  File out_;
  File err_;
};

absl::StatusOr<ProcessResult> RunProcess(const std::vector<std::string>& arguments,
                                         std::chrono::milliseconds patience);

// The path of the program `name`: beside the running one if it is there, and else on $PATH. When it
// is in neither place, the first, so that the error of starting it names a path.
std::string FindProgram(const std::string& name);

// The value of an environment variable, or "" if it is not set.
std::string Environment(const char* name);

}  // namespace hearth

#endif  // BASE_PROCESS_H_
