#ifndef KERNELS_REION_DEPOSIT_H_
#define KERNELS_REION_DEPOSIT_H_

// Cloud-in-cell by blocks. The fine samples nearest to a cell share its displacement and span less
// than a cell, so along each axis they reach three nodes, with weights that factor by axis.

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>

#include "kernels/device/fft.h"
#include "kernels/device/stream.h"

namespace hearth::reion {

// One cell's block along one axis.
struct BlockSide {
  int first;    // Its first fine sample, which is negative where the block wraps around.
  int count;    // How many it has.
  float start;  // Where the first lies, in cells from this one.
};

// That block after it has moved.
struct Landing {
  int offset;      // From the cell to the first of the three nodes.
  float fraction;  // Where the first sample lies beyond that node, in cells.
};

__host__ __device__ inline int Wrap(int index, int n) {
  if (index >= 0 && index < n) return index;
  index %= n;
  return index < 0 ? index + n : index;
}

struct Deposit {
  GridShape fine;
  GridShape grid;
  DeviceSpan<const BlockSide> across;  // For each x, and each y.
  DeviceSpan<const BlockSide> along;   // For each z.
  float spacing;                       // Of the fine samples, in cells.

  // A sample's mass is 1 + initial_growth fine_density.
  DeviceSpan<const float> fine_density;
  float initial_growth;

  // A cell moves by the sum of the two orders times their factors. The second may be empty.
  std::array<DeviceSpan<const float>, 3> first_order;
  std::array<DeviceSpan<const float>, 3> second_order;
  float first_factor;
  float second_factor;

  // In cells.
  __host__ __device__ float Shift(int axis, int64_t cell) const {
    const float shift = first_factor * first_order[axis][cell];
    return second_order[axis].empty() ? shift : shift + second_factor * second_order[axis][cell];
  }

  // A shift becomes an index, so one beyond this, or NaN, is ignored.
  static constexpr float kLongestShift = 1e6F;

  __host__ __device__ static Landing Land(const BlockSide& side, float shift) {
    const float position = side.start + (std::abs(shift) < kLongestShift ? shift : 0);
    int offset = static_cast<int>(position);
    offset -= position < static_cast<float>(offset) ? 1 : 0;
    return {offset, position - static_cast<float>(offset)};
  }

  // The shares that the three nodes take of the block's sample `index`.
  __host__ __device__ std::array<float, 3> Shares(const Landing& landing, int index) const {
    const float beyond_middle = landing.fraction + static_cast<float>(index) * spacing - 1;
    const float low = std::max(0.0F, -beyond_middle);
    const float high = std::max(0.0F, beyond_middle);
    return {low, 1 - low - high, high};
  }

  __host__ __device__ float mean_mass() const {
    return static_cast<float>(fine.cells()) / static_cast<float>(grid.cells());
  }
};

// The CPU's form. Writes the overdensity of each cell.
void DepositBySlabs(Stream& stream, const Deposit& deposit, DeviceSpan<float> density);

// The most that it holds while it runs.
int64_t SlabBytes(const GridShape& grid);

}  // namespace hearth::reion

#endif  // KERNELS_REION_DEPOSIT_H_
