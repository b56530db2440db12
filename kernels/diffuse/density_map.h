#ifndef KERNELS_DIFFUSE_DENSITY_MAP_H_
#define KERNELS_DIFFUSE_DENSITY_MAP_H_

#include <cstdint>

#include "kernels/device/fft.h"
#include "kernels/device/stream.h"
#include "kernels/diffuse/crystal.h"

namespace hearth::diffuse {

// The density over the whole cell, in electrons per Å^3, as [x][y][z]: the sum of
// F(h) exp(-2 pi i h . x) / volume over 000 and all symmetry and Friedel mates of `indices`.
//
// No index may be a mate of another. Each length of `shape` must be more than twice the largest
// index along it, as those of Sphere::Grid are; mates that do not fit are left out.
Buffer<float> DensityMap(Stream& stream, const Crystal& crystal, DeviceSpan<const Miller> indices,
                         DeviceSpan<const Complex> f, double f000, const GridShape& shape);

// The most that it holds, with its result.
inline int64_t DensityMapBytes(const GridShape& shape) {
  return shape.cells() * int64_t{sizeof(float)} + shape.modes() * int64_t{sizeof(Complex)} +
         FftWorkBytes(shape);
}

}  // namespace hearth::diffuse

#endif  // KERNELS_DIFFUSE_DENSITY_MAP_H_
