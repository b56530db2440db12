#include "kernels/device/cpu/machine.h"

#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <fstream>
#include <limits>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"

namespace hearth::cpu {
namespace {

std::atomic<int> core_limit = std::numeric_limits<int>::max();

// The positive numbers at the start of a file. No limit is written as "max" or -1.
std::vector<int64_t> ReadNumbers(const std::string& path) {
  std::ifstream file(path);
  std::vector<int64_t> numbers;
  for (int64_t number = 0; file >> number && number > 0;) numbers.push_back(number);
  return numbers;
}

template <class T>
void Tighten(std::optional<T>& limit, int64_t value) {
  limit = static_cast<T>(std::min<int64_t>(value, limit.value_or(std::numeric_limits<T>::max())));
}

// Each version has only its own files, so both sets can be tried in any folder.
void ReadFolder(const std::string& folder, GroupLimits& limits) {
  for (const char* name : {"/memory.max", "/memory.high", "/memory.limit_in_bytes"}) {
    for (const int64_t bytes : ReadNumbers(folder + name)) Tighten(limits.memory_bytes, bytes);
  }
  std::vector<int64_t> quota_and_period;
  for (const char* name : {"/cpu.max", "/cpu.cfs_quota_us", "/cpu.cfs_period_us"}) {
    for (const int64_t number : ReadNumbers(folder + name)) quota_and_period.push_back(number);
  }
  if (quota_and_period.size() == 2) {
    Tighten(limits.cores, (quota_and_period[0] - 1) / quota_and_period[1] + 1);
  }
}

}  // namespace

GroupLimits ReadGroupLimits(const std::string& root) {
  GroupLimits limits;
  std::ifstream groups(root + "/proc/self/cgroup");
  for (std::string line; std::getline(groups, line);) {
    // "0::/a/b" in version 2, and "4:memory:/a/b" in version 1.
    const std::vector<std::string> fields = absl::StrSplit(line, absl::MaxSplits(':', 2));
    if (fields.size() != 3) continue;
    std::string folder = absl::StrCat(root, "/sys/fs/cgroup/", fields[1]);
    ReadFolder(folder, limits);
    for (const absl::string_view name : absl::StrSplit(fields[2], '/', absl::SkipEmpty())) {
      absl::StrAppend(&folder, "/", name);
      ReadFolder(folder, limits);
    }
  }
  return limits;
}

int UsableCores() {
  std::array<cpu_set_t, 8> mask{};  // One set holds only 1,024 processors.
  const int cores = ::sched_getaffinity(0, sizeof(mask), mask.data()) == 0
                        ? CPU_COUNT_S(sizeof(mask), mask.data())
                        : 1;
  return std::min({cores, ReadGroupLimits().cores.value_or(cores), core_limit.load()});
}

void LimitUsableCores(int cores) { core_limit = cores; }

int64_t UsableMemoryBytes() {
  const int64_t bytes = ::sysconf(_SC_PHYS_PAGES) * ::sysconf(_SC_PAGESIZE);
  return std::min(bytes, ReadGroupLimits().memory_bytes.value_or(bytes));
}

std::string ProcessorName() {
  std::ifstream file("/proc/cpuinfo");
  for (std::string line; std::getline(file, line);) {
    if (!absl::StartsWith(line, "model name")) continue;
    return std::string(absl::StripAsciiWhitespace(line.substr(line.find(':') + 1)));
  }
  return "CPU";
}

}  // namespace hearth::cpu
