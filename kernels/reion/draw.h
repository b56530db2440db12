#ifndef KERNELS_REION_DRAW_H_
#define KERNELS_REION_DRAW_H_

#include <array>
#include <cstdint>
#include <numbers>

#include "kernels/device/random.h"
#include "kernels/reion/lattice.h"

namespace hearth::reion {

// Draws the modes of a Gaussian field. The counter is the wave, so a draw depends neither on where
// the device stores it nor on the resolution. k and -k share the draw of whichever is greater.
struct DrawMode {
  struct Pairing {
    Wave drawn;
    // What the two normal numbers are multiplied by: a mode that is its own mirror image is real.
    float re;
    float im;
  };

  Lattice lattice;
  ModeLayout layout;
  uint64_t seed;
  DeviceSpan<const float> deviation;  // Of each of the real and imaginary parts, by |k|.
  DeviceSpan<float> modes;

  __host__ __device__ static int Opposite(int wave, int n) { return 2 * wave == n ? wave : -wave; }

  __host__ __device__ Pairing Pair(Wave k) const {
    const GridShape& shape = lattice.shape();
    const Wave mirror{Opposite(k.x, shape.x), Opposite(k.y, shape.y), Opposite(k.z, shape.z)};
    int lead = k.z - mirror.z;
    if (lead == 0) lead = k.y - mirror.y;
    if (lead == 0) lead = k.x - mirror.x;
    const float scale = deviation[lattice.TableIndex(k)];
    if (lead == 0) return {k, std::numbers::sqrt2_v<float> * scale, 0};
    return lead > 0 ? Pairing{k, scale, scale} : Pairing{mirror, scale, -scale};
  }

  __host__ __device__ RandomWords Words(int x, int y, int z) const {
    return Philox({static_cast<uint32_t>(x), static_cast<uint32_t>(y), static_cast<uint32_t>(z), 0},
                  seed);
  }

  __host__ __device__ void operator()(Wave k, int64_t place) const {
    const Pairing pair = Pair(k);
    const std::array<double, 2> normal =
        NormalPair(Words(pair.drawn.x, pair.drawn.y, pair.drawn.z));
    layout.Write(
        modes, place,
        {pair.re * static_cast<float>(normal[0]), pair.im * static_cast<float>(normal[1])});
  }
};

// ForEachMode for a layout of pencils, with the same bits.
void DrawWithSimd(Stream& stream, const DrawMode& draw);

}  // namespace hearth::reion

#endif  // KERNELS_REION_DRAW_H_
