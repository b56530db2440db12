#ifndef KERNELS_DIFFUSE_FRAME_H_
#define KERNELS_DIFFUSE_FRAME_H_

#include <array>
#include <cstdint>

#include "kernels/device/stream.h"
#include "kernels/diffuse/crystal.h"

namespace hearth::diffuse {

// Where the atoms are. One at Cartesian r is at multiples * (to_fractional r + offset) in
// the crystal's cell, axis by axis. It may lie any number of cells away.
struct Frame {
  // x, y and z of each atom, in Å, in one of these two. They must be finite.
  DeviceSpan<const float> xyz;
  DeviceSpan<const double> precise_xyz;
  // Scatterer i is atom selection[i]. If this is empty, it is atom i.
  DeviceSpan<const int32_t> selection;

  // These two give fractions of the box.
  Matrix3 to_fractional = kIdentity;
  Vector3 offset = {0, 0, 0};

  // The crystal's cells along each edge of the box.
  std::array<int32_t, 3> multiples = {1, 1, 1};
};

// In the crystal's cell. Each is in [0, 1).
struct Fractional {
  double x;
  double y;
  double z;
};

// The places of the first `count` scatterers. Fails the stream if the frame has too few.
Buffer<Fractional> Fractionalise(Stream& stream, const Frame& frame, int64_t count);

}  // namespace hearth::diffuse

#endif  // KERNELS_DIFFUSE_FRAME_H_
