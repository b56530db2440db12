#include <vector>

#include "kernels/device/modes.cuh"
#include "kernels/reion/lattice.h"
#include "kernels/reion/sightlines.h"
#include "kernels/reion/velocity.h"

namespace hearth::reion {
namespace {

struct SlopeAlongZ {
  static constexpr WeightKind kKind = WeightKind::kImaginary;

  Lattice lattice;
  float scale;

  __host__ __device__ float operator()(Wave k) const { return scale * lattice.Derivative(k, 2); }
};

struct GradientToBrightness {
  GradientEffect effect;
  DeviceSpan<float> values;

  __host__ __device__ void operator()(int64_t cell) const {
    values[cell] = effect(cell, values[cell]);
  }
};

// One call owns a sightline, so that its sums have one order and need no atomics.
struct ShiftSightline {
  static constexpr int kParts = 4;  // Of a cell.

  Shift shift;
  DeviceSpan<const float> field;
  DeviceSpan<float> shifted;

  __host__ __device__ void operator()(int64_t line) const {
    const int64_t count = shift.from.count;
    const DeviceSpan<float> out = shifted.subspan(line * shift.to.count, shift.to.count);
    for (int64_t i = 0; i < out.size(); ++i) out[i] = 0;
    float below = Move(line, shift.periodic ? count - 1 : 0);
    float here = Move(line, 0);
    for (int64_t i = 0; i < count; ++i) {
      const float above = Move(line, i + 1 < count ? i + 1 : (shift.periodic ? 0 : i));
      const float value = field[line * count + i] / kParts;
      for (int part = 0; part < kParts; ++part) {
        const float offset = (static_cast<float>(part) + 0.5F) / kParts - 0.5F;
        const float move = here + offset * (offset < 0 ? here - below : above - here);
        auto whole = static_cast<int>(move);
        whole -= move < static_cast<float>(whole) ? 1 : 0;
        const float upper = move - static_cast<float>(whole);
        const int64_t target = (shift.from.first + i - shift.to.first) * kParts + part + whole;
        Add(out, target, value * (1 - upper));
        Add(out, target + 1, value * upper);
      }
      below = here;
      here = above;
    }
  }

  // In parts. The order of the bounds turns a NaN into a number.
  __host__ __device__ float Move(int64_t line, int64_t i) const {
    const float cells = shift.velocity[line * shift.from.count + i] * shift.cells_per_velocity[i];
    return kParts * std::min(shift.longest, std::max(-shift.longest, cells));
  }

  __host__ __device__ void Add(DeviceSpan<float> out, int64_t part, float value) const {
    const int64_t parts = out.size() * kParts;
    if (part < 0 || part >= parts) {
      if (!shift.periodic) return;
      part = (part % parts + parts) % parts;
    }
    out[part / kParts] += value;
  }
};

}  // namespace

Buffer<float> ShiftSightlines(Stream& stream, const Shift& shift, DeviceSpan<const float> field) {
  const int64_t lines = field.size() / shift.from.count;
  Buffer<float> shifted = stream.Allocate<float>(lines * shift.to.count);
  ForEach(stream, lines, ShiftSightline{shift, field, shifted}, /*cost=*/16 * shift.from.count);
  return shifted;
}

Buffer<float> ApplyVelocityGradient(Stream& stream, const Cosmology& cosmology, const Box& box,
                                    double redshift, DeviceSpan<const float> brightness,
                                    DeviceSpan<const float> optical_depth,
                                    DeviceSpan<const float> velocity_z, double max_gradient) {
  const Lattice lattice = Lattice::Coarse(box);
  const ModeLayout layout = lattice.LayoutOn(stream);
  const double scale = 1 / (cosmology.LightconeHubble(redshift) * static_cast<double>(box.cells()));
  Buffer<float> values = stream.Allocate<float>(box.cells());
  FromModes(stream, layout, ToModes(stream, layout, velocity_z),
            SlopeAlongZ{lattice, static_cast<float>(scale)}, values);
  const GradientEffect effect{brightness, optical_depth, static_cast<float>(max_gradient)};
  ForEach(stream, box.cells(), GradientToBrightness{effect, values}, /*cost=*/8);
  return values;
}

Buffer<float> ShiftToRedshiftSpace(Stream& stream, const Cosmology& cosmology, const Box& box,
                                   double redshift, DeviceSpan<const float> field,
                                   DeviceSpan<const float> velocity_z) {
  const double scale = 1 / (cosmology.LightconeHubble(redshift) * box.cell_size());
  const Buffer<float> scales =
      stream.ToDevice(std::vector<float>(box.nz, static_cast<float>(scale)));
  const SliceRange all{.first = 0, .count = box.nz};
  return ShiftSightlines(stream,
                         {.from = all,
                          .to = all,
                          .periodic = true,
                          .velocity = velocity_z,
                          .cells_per_velocity = scales,
                          .longest = 1e6F},
                         field);
}

}  // namespace hearth::reion
