// The work of one frame.

#include <cmath>

#include "absl/strings/str_cat.h"
#include "kernels/device/launch.cuh"
#include "kernels/diffuse/elements.h"
#include "kernels/diffuse/gaussians.h"
#include "kernels/diffuse/structure_factors.h"

namespace hearth::diffuse {
namespace {

struct PlaceAtom {
  Frame frame;
  DeviceSpan<Fractional> places;

  __host__ __device__ double Along(int axis, double x, double y, double z) const {
    const Vector3& row = frame.to_fractional[axis];
    double place = row[0] * x + row[1] * y + row[2] * z + frame.offset[axis];
    place *= frame.multiples[axis];
    // Adding kRounder leaves no bits for a fraction.
    constexpr double kRounder = 0x1.8p52;
    place -= ((place - 0.5) + kRounder) - kRounder;
    // Rounding can give 1. Nor may a place that is not a number index a grid.
    return place >= 0 && place < 1 ? place : 0;
  }

  __host__ __device__ double Coordinate(int64_t i) const {
    return frame.xyz.empty() ? frame.precise_xyz[i] : frame.xyz[i];
  }

  __host__ __device__ void operator()(int64_t i) const {
    const int64_t atom = frame.selection.empty() ? i : frame.selection[i];
    const double x = Coordinate(3 * atom);
    const double y = Coordinate(3 * atom + 1);
    const double z = Coordinate(3 * atom + 2);
    places[i] = {Along(0, x, y, z), Along(1, x, y, z), Along(2, x, y, z)};
  }
};

struct Round {
  DeviceSpan<const PreciseComplex> precise;
  DeviceSpan<Complex> f;

  __host__ __device__ void operator()(int64_t i) const {
    f[i] = {static_cast<float>(precise[i].re), static_cast<float>(precise[i].im)};
  }
};

}  // namespace

Buffer<Fractional> Fractionalise(Stream& stream, const Frame& frame, int64_t count) {
  const int64_t atoms = (frame.xyz.empty() ? frame.precise_xyz.size() : frame.xyz.size()) / 3;
  const int64_t given = frame.selection.empty() ? atoms : frame.selection.size();
  if (given < count) {
    stream.Fail(absl::InternalError(
        absl::StrCat("a frame of ", given, " atoms was given for ", count, " scatterers")));
  }
  Buffer<Fractional> places = stream.Allocate<Fractional>(count);
  ForEach(stream, count, PlaceAtom{frame, places}, /*cost=*/8);
  return places;
}

void ComputeStructureFactors(Stream& stream, const Reflections& reflections, const Plan& plan,
                             const Frame& frame, DeviceSpan<Complex> f) {
  if (f.size() != reflections.size()) {
    return stream.Fail(absl::InternalError(absl::StrCat(
        "room for ", f.size(), " values was given for ", reflections.size(), " reflections")));
  }
  if (plan.path == Path::kDirect) {
    const Buffer<PreciseComplex> exact = DirectSum(stream, plan.direct, frame, reflections.indices);
    return ForEach(stream, f.size(), Round{exact, f});
  }
  const SpectrumLayout& layout = reflections.layout;
  const Buffer<Fractional> places = Fractionalise(stream, frame, plan.atoms);
  Buffer<SpectrumRow> spectrum = stream.AllocateZeros<SpectrumRow>(layout.rows);
  if (plan.elements != nullptr) AddElements(stream, *plan.elements, layout, places, spectrum);
  if (plan.gaussians != nullptr) AddGaussians(stream, *plan.gaussians, layout, places, spectrum);
  Collapse(stream, reflections, spectrum, f);
}

}  // namespace hearth::diffuse
