#ifndef KERNELS_REION_SIGHTLINES_H_
#define KERNELS_REION_SIGHTLINES_H_

// The velocity effects that boxes and cones share. Arrays are [sightline][slice].

#include <algorithm>
#include <cmath>
#include <cstdint>

#include "kernels/device/stream.h"

namespace hearth::reion {

// Slices [first, first + count) of a cone. An array of them is [x][y][slice], with distance rising.
struct SliceRange {
  int64_t first = 0;
  int64_t count = 0;

  __host__ __device__ int64_t end() const { return first + count; }
};

// The brightness temperature of a cell where (dv/dr) / H is `gradient`. See ApplyVelocityGradient.
struct GradientEffect {
  DeviceSpan<const float> brightness;
  DeviceSpan<const float> optical_depth;
  float max_gradient;

  __host__ __device__ float operator()(int64_t cell, float gradient) const {
    if (optical_depth.empty()) {
      return brightness[cell] / std::abs(1 + std::clamp(gradient, -max_gradient, max_gradient));
    }
    const float depth = optical_depth[cell];
    if (depth < 1e-10F) return brightness[cell];
    return brightness[cell] * (std::expm1(-depth / std::abs(1 + gradient)) / std::expm1(-depth));
  }
};

// Moves the slices `from` of a field along each sightline, and returns what lands in `to`.
struct Shift {
  SliceRange from;
  SliceRange to;
  bool periodic;  // If so the two ranges are the same.
  DeviceSpan<const float> velocity;
  DeviceSpan<const float> cells_per_velocity;  // 1 / (H cell size), for each slice of `from`.
  float longest;                               // In cells.
};

Buffer<float> ShiftSightlines(Stream& stream, const Shift& shift, DeviceSpan<const float> field);

}  // namespace hearth::reion

#endif  // KERNELS_REION_SIGHTLINES_H_
