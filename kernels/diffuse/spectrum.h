#ifndef KERNELS_DIFFUSE_SPECTRUM_H_
#define KERNELS_DIFFUSE_SPECTRUM_H_

// The step that both fast paths share. A spectrum is G(hkl), the sum over atoms with no symmetry,
// at each index with l >= 0 inside the resolution sphere. Grids are transformed and added to it one
// at a time.

#include <array>
#include <cstdint>
#include <vector>

#include "absl/functional/function_ref.h"
#include "kernels/device/fft.h"
#include "kernels/device/stream.h"
#include "kernels/diffuse/crystal.h"
#include "kernels/diffuse/scatterers.h"

namespace hearth::diffuse {

// The indices with d >= d_min.
struct Sphere {
  Cell cell;
  double d_min = 0;

  // Fails with INVALID_ARGUMENT unless the numbers are valid, and few enough indices are inside.
  // The other members need that.
  absl::Status Check() const;

  // Roughly how many have l >= 0, and no fewer than the lanes of its spectrum.
  double Count() const;
  double MostLanes() const;

  // The largest |h|, |k| and |l| that it can hold.
  Miller Limits() const;

  // The smallest grid with at least 2 rate edge / d_min points along each edge, and more than twice
  // the limit, whose lengths are even and have no prime factor above 7. For a rate of 1 or more.
  GridShape Grid(double rate) const;
};

// A spectrum is an array of rows, each of which holds kLanes values of l.
struct alignas(64) SpectrumRow {
  static constexpr int kLanes = 16;

  std::array<float, kLanes> re;
  std::array<float, kLanes> im;
};

// Rows that follow one another, and differ only in h.
struct SpectrumColumn {
  int32_t k;
  int32_t first_l;
  int32_t first_h;
  int32_t rows;
  int64_t first_row;
};

struct SpectrumLayout {
  Sphere sphere;
  int64_t rows = 0;
  std::vector<SpectrumColumn> columns;  // By first_l, and then by k.
  Buffer<SpectrumColumn> device_columns;

  static SpectrumLayout For(Stream& stream, const Sphere& sphere);
};

// How a grid enters a spectrum: for each index with d >= d_min,
//   G(hkl) += factor(|s|) * the sum over points of value * exp(2 pi i (h x + k y + l z)),
// where point [i][j][k] is at x = i / shape.x, and so on. So values are electrons, not densities.
struct GridTerm {
  GridShape shape;    // From Sphere::Grid, with this d_min.
  double d_min = 0;   // No less than the layout's.
  FormFactor factor;  // To take out a blur B, one term with a = 1 and b = -B.
  // If not empty, a further factor for each of |h|, |k| and |l|: shape.x / 2 numbers, then
  // shape.y / 2, then shape.z / 2.
  DeviceSpan<const float> axis_factors;
  double b = 0;  // A further factor of exp(-b |s|^2 / 4).
};

// `cells` is in C order. The CPU computes only the part of the transform that is inside the sphere.
void AddGrid(Stream& stream, const SpectrumLayout& layout, const GridTerm& term,
             DeviceSpan<const float> cells, DeviceSpan<SpectrumRow> spectrum);

// AddGrid's plain form, which transforms the whole grid. It is what a GPU runs.
void AddGridPlainly(Stream& stream, const SpectrumLayout& layout, const GridTerm& term,
                    DeviceSpan<const float> cells, DeviceSpan<SpectrumRow> spectrum);

// One thread's scratch for a plane of one x. It starts as zeros, and is aligned to 64 bytes.
struct Plane {
  // Each row has this many more floats after its end, which are then added to its start, wrapping
  // as often as needed.
  static constexpr int kOverhang = 16;

  float* values;
  int64_t stride;  // Floats between rows. A multiple of 16.
};

enum class PlaneOrder : uint8_t {
  kRowsAlongZ,  // [y][z]
  kRowsAlongY,  // [z][y], which saves a transposition.
};

// As AddGrid, on the CPU alone, for a grid that is never held whole. `fill` is called once for each
// x, from any thread, and returns false if it left the plane untouched.
void AddPlanes(Stream& stream, const SpectrumLayout& layout, const GridTerm& term, PlaneOrder order,
               absl::FunctionRef<bool(int x, const Plane& plane)> fill,
               DeviceSpan<SpectrumRow> spectrum);

// The most that AddGrid or AddPlanes allocates.
int64_t TransformBytes(DeviceKind kind, const GridShape& shape);

// The unit of every cost formula is a nanosecond on one core with AVX-512. This is the cost of
// AddGrid or AddPlanes.
double TransformCost(const GridShape& shape);

}  // namespace hearth::diffuse

#endif  // KERNELS_DIFFUSE_SPECTRUM_H_
