#ifndef KERNELS_DEVICE_CPU_MACHINE_H_
#define KERNELS_DEVICE_CPU_MACHINE_H_

// The share of this machine that the process may use.

#include <cstdint>
#include <optional>
#include <string>

namespace hearth::cpu {

struct GroupLimits {
  std::optional<int> cores;  // The CPU quota, rounded up.
  std::optional<int64_t> memory_bytes;
};

// The tightest limits on the process's control group and those above it, for either version of
// cgroups. `root` is put before each path under /proc and /sys.
GroupLimits ReadGroupLimits(const std::string& root = "");

// Both honour the control group, and the first honours the affinity mask too.
int UsableCores();
int64_t UsableMemoryBytes();

// Holds UsableCores to at most `cores` from now on, so that threads beside a device's own keep to
// the limit that the process was given.
void LimitUsableCores(int cores);

std::string ProcessorName();

}  // namespace hearth::cpu

#endif  // KERNELS_DEVICE_CPU_MACHINE_H_
