#ifndef TESTS_KERNELS_DEVICE_PLANTED_BUGS_H_
#define TESTS_KERNELS_DEVICE_PLANTED_BUGS_H_

// Kernels that each have one bug, which a flag mends. Only the strict device runs them.

#include <cstdint>

#include "kernels/device/stream.h"

namespace hearth::planted {

// The line of each bug in planted_bugs.cu has a comment with its name.
enum class Bug : uint8_t {
  kNoBarrierAfterLoad,
  kNoBarrierBeforeReuse,
  kNoWarpSync,
  kPlainAddOnShared,
  kPlainAddAcrossBlocks,
  kPlainAddAcrossElements,
  kReadOfAtomicSum,
  kResetOfSharedSum,
  kResetOfDeviceSum,
  kReadAfterShuffle,
  kUnwrittenShared,
  kUnwrittenDevice,
  kHostPointer,
  kIndexPastBuffer,
  kIndexBeforeBuffer,
  kFreedBuffer,
  kReturnBeforeBarrier,
  kDifferentBarriers,
  kDivergentShuffle,
  kHostReadsDevice,
  kIndexPastShared,
  kMisalignedVector,
};

void Run(Stream& stream, Bug bug, bool mended);

// An empty launch, which turns the order of the next one round.
void ChangeOrder(Stream& stream);

}  // namespace hearth::planted

#endif  // TESTS_KERNELS_DEVICE_PLANTED_BUGS_H_
