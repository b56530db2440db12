#ifndef KERNELS_DEVICE_STRICT_GRID_H_
#define KERNELS_DEVICE_STRICT_GRID_H_

// Runs a kernel's CUDA threads one at a time on the calling thread. The first violation abandons
// the launch before the faulty access happens, and fails the stream.

#include <cstddef>
#include <cstdint>

#include "kernels/device/stream.h"

namespace hearth::strict {

inline constexpr int kWarpSize = 32;

struct Kernel {
  void (*run)(const void* arguments, int64_t index);
  const void* arguments;
  size_t argument_bytes;
};

// A stream's launches go forwards and backwards by turns.
void RunElements(Stream& stream, const Kernel& kernel, int64_t count);
void RunBlocks(Stream& stream, const Kernel& kernel, int64_t blocks, int threads);

// The rest is called by kernels.

struct Index3 {
  unsigned x, y, z;
};
Index3 ThreadIndex();
Index3 BlockShape();

void MeetInBlock(int line);

enum class WarpCall : uint8_t { kSync, kShuffle, kBallot };

// Waits for the lanes of `mask`. A shuffle returns the value of lane `source`, and a ballot the set
// of lanes whose value is not 0. Only kSync orders memory.
uint64_t MeetInWarp(WarpCall call, uint32_t mask, uint64_t value, int source);

// Accesses between the two are not checked.
void BeginAtomic(const void* address, size_t bytes);
void EndAtomic();

enum class Access : uint8_t { kRead, kWrite, kAtomic };

// Checks an access that the instruction before `caller` is about to make. It does nothing outside a
// kernel.
void Observe(const void* address, size_t bytes, Access access, const void* caller);

}  // namespace hearth::strict

#endif  // KERNELS_DEVICE_STRICT_GRID_H_
