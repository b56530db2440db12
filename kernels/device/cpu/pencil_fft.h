#ifndef KERNELS_DEVICE_CPU_PENCIL_FFT_H_
#define KERNELS_DEVICE_CPU_PENCIL_FFT_H_

// The CPU's form of modes.cuh, for lengths with no prime factor above 7. Each SIMD lane transforms
// a different pencil, so the butterflies need no shuffles.

#include <limits>

#include "absl/functional/function_ref.h"
#include "kernels/device/mode_layout.h"

namespace hearth::cpu {

inline constexpr Wave kEveryWave = {std::numeric_limits<int>::max(),
                                    std::numeric_limits<int>::max(),
                                    std::numeric_limits<int>::max()};

struct PencilWeights {
  WeightKind kind;
  Wave band;
  // Writes the weights of `count` modes that follow one another along x.
  absl::FunctionRef<void(Wave first, int count, float* row)> fill;
};

void ForwardPencils(Stream& stream, const ModeLayout& layout, DeviceSpan<const float> cells,
                    DeviceSpan<float> modes);

void InversePencils(Stream& stream, const ModeLayout& layout, DeviceSpan<const float> modes,
                    const PencilWeights& weights, DeviceSpan<float> cells);

}  // namespace hearth::cpu

#endif  // KERNELS_DEVICE_CPU_PENCIL_FFT_H_
