#ifndef BENCH_MEASURE_H_
#define BENCH_MEASURE_H_

// Ways to time commands, and to keep them on chosen cores.

#include <sched.h>

#include <cstdint>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"

namespace hearth::bench {

struct CommandRun {
  double seconds = 0;      // Wall time, from its start to its exit.
  int64_t peak_bytes = 0;  // Its peak resident set.
  std::string out;
};

// Runs a program from beside the benchmark, or else from $PATH. It is an error if that fails.
absl::StatusOr<CommandRun> TimeCommand(const std::vector<std::string>& arguments);

absl::StatusOr<double> Seconds(absl::FunctionRef<absl::Status()> work);

double Median(std::vector<double> values);

// The peak resident set of a running process.
absl::StatusOr<int64_t> PeakBytesOf(int pid);

// The number of cores that this thread may use.
int AvailableCores();

// While it lives, this thread and the threads and processes that it starts use only `count` cores.
class CoreLimit {
 public:
  explicit CoreLimit(int count);
  CoreLimit(const CoreLimit&) = delete;
  CoreLimit& operator=(const CoreLimit&) = delete;
  ~CoreLimit();

 private:
  cpu_set_t before_{};
};

}  // namespace hearth::bench

#endif  // BENCH_MEASURE_H_
