#ifndef KERNELS_REION_DEPOSIT_SLABS_H_
#define KERNELS_REION_DEPOSIT_SLABS_H_

#include <algorithm>
#include <cstdint>

#include "kernels/device/fft.h"

namespace hearth::reion {

// How the CPU shares out a deposit. Each slab of x-planes fills a sheaf of planes of its own, wide
// enough for the longest shift, and the sheaves are added in order. The slabs depend on the data
// and not on the threads. A sheaf is padded along each axis, so that no block wraps around in it.
struct Slabs {
  static constexpr int kThinnest = 4;

  // No block lands more than `longest_reach` planes away.
  Slabs(const GridShape& shape, int longest_reach)
      : grid(shape),
        count(std::max(1, grid.x / std::max(kThinnest, longest_reach))),
        reach(longest_reach),
        planes(std::min(grid.x, (grid.x - 1) / count + 2 * reach + 1) + 2),
        row(grid.z + 3),
        plane(row * (grid.y + 2)) {}

  int First(int64_t slab) const { return static_cast<int>(slab * grid.x / count); }

  // The x of the first plane of a slab's sheaf. It may be negative.
  int Origin(int64_t slab) const { return First(slab) - reach; }

  int64_t sheaf() const { return planes * plane; }

  GridShape grid;
  int count;
  int reach;
  int planes;   // In each sheaf.
  int64_t row;  // Floats, as are the next and sheaf().
  int64_t plane;
};

}  // namespace hearth::reion

#endif  // KERNELS_REION_DEPOSIT_SLABS_H_
