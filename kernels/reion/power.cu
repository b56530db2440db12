// Each bin gathers its own modes, so that its sum has a fixed shape and needs neither atomics nor a
// sort. An element of that sum is one |k_z| and one |k_x|, for which the bin is a range of |k_y|.

#include <algorithm>
#include <cmath>
#include <limits>
#include <numbers>

#include "absl/strings/str_cat.h"
#include "base/status_macros.h"
#include "kernels/device/modes.cuh"
#include "kernels/device/reduce.cuh"
#include "kernels/reion/power.h"

namespace hearth::reion {
namespace {

using std::numbers::pi;

// An edge that is meant to be a mode's wavenumber has that mode above it, however it was rounded.
constexpr double kJustUnder = 1 - 1e-12;

struct Moments {
  int64_t modes = 0;
  double k = 0;
  double k_parallel = 0;
  double square = 0;
  double cubed_square = 0;  // |k|^3 |mode|^2.

  __host__ __device__ Moments& operator+=(const Moments& other) {
    modes += other.modes;
    k += other.k;
    k_parallel += other.k_parallel;
    square += other.square;
    cubed_square += other.cubed_square;
    return *this;
  }
};

struct GatherModes {
  ModeLayout layout;
  DeviceSpan<const float> modes;
  double unit_across;
  double unit_along;
  DeviceSpan<const double> edges;
  bool cylindrical;
  double wedge_slope;
  double wedge_buffer;
  int first_z;  // The values of |k_z| that lie in some bin.
  int z_count;

  __host__ __device__ void operator()(int64_t element, Moments& sum) const {
    const GridShape& shape = layout.shape();
    const int half = shape.x / 2 + 1;
    const auto x = static_cast<int>(element % half);
    const auto z = static_cast<int>(first_z + element / half % z_count);
    const int64_t bin = element / half / z_count;
    const double parallel = unit_along * z;
    const int end = FirstBeyond(edges[bin + 1], x, parallel);
    for (int y = FirstBeyond(edges[bin], x, parallel); y < end; ++y) {
      const double across = std::sqrt(AcrossSquared(x, y));
      const double k = std::sqrt(AcrossSquared(x, y) + parallel * parallel);
      if (k == 0 || parallel < (wedge_buffer + wedge_slope * across) * kJustUnder) continue;
      const int sides = Signs(z, shape.z);  // The modes at -k are the conjugates.
      const double square = sides * SumSquares(x, y, z);
      const int count = sides * Signs(x, shape.x) * Signs(y, shape.y);
      sum +=
          {count, count * (cylindrical ? across : k), count * parallel, square, k * k * k * square};
    }
  }

  __host__ __device__ static int Signs(int wave, int n) {
    return wave == 0 || 2 * wave == n ? 1 : 2;
  }

  __host__ __device__ double AcrossSquared(double x, double y) const {
    return unit_across * unit_across * (x * x + y * y);
  }

  // The least |k_y| that is not under `edge`.
  __host__ __device__ int FirstBeyond(double edge, int x, double parallel) const {
    const double limit = edge * edge * kJustUnder - (cylindrical ? 0 : parallel * parallel);
    int low = 0;
    for (int high = layout.shape().y / 2 + 1; low < high;) {
      const int middle = (low + high) / 2;
      if (AcrossSquared(x, middle) < limit) {
        low = middle + 1;
      } else {
        high = middle;
      }
    }
    return low;
  }

  __host__ __device__ double SumSquares(int x, int y, int z) const {
    const GridShape& shape = layout.shape();
    double sum = 0;
    for (int i = 0; i < Signs(x, shape.x); ++i) {
      for (int j = 0; j < Signs(y, shape.y); ++j) {
        const Complex mode =
            layout.Read(modes, i == 0 ? x : shape.x - x, j == 0 ? y : shape.y - y, z);
        sum += double{mode.re} * mode.re + double{mode.im} * mode.im;
      }
    }
    return sum;
  }
};

absl::Status CheckEdges(const std::vector<double>& edges) {
  bool rise = edges.size() >= 2 && edges.front() >= 0;
  for (size_t i = 1; i < edges.size(); ++i) rise = rise && edges[i] > edges[i - 1];
  if (rise) return absl::OkStatus();
  return absl::InvalidArgumentError(
      "a power spectrum needs two or more edges of k, which rise from 0 or above");
}

// The first |k_z| of each bin along the line of sight, and the end of the last.
std::vector<int> ParallelBounds(const GridShape& shape, double unit, const PowerBins& bins) {
  if (bins.parallel_edges.empty()) return {0, shape.half_z()};
  std::vector<int> bounds;
  bounds.reserve(bins.parallel_edges.size());
  for (const double edge : bins.parallel_edges) {
    bounds.push_back(
        static_cast<int>(std::min<double>(shape.half_z(), std::ceil(edge * kJustUnder / unit))));
  }
  return bounds;
}

PowerBin Average(const Moments& sum, double power_per_square) {
  if (sum.modes == 0) return {};
  const auto modes = static_cast<double>(sum.modes);
  return {.modes = sum.modes,
          .k = sum.k / modes,
          .k_parallel = sum.k_parallel / modes,
          .power = power_per_square * sum.square / modes,
          .delta2 = power_per_square * sum.cubed_square / (2 * pi * pi * modes)};
}

}  // namespace

absl::StatusOr<std::vector<PowerBin>> MeasurePower(Stream& stream, const Box& box, int64_t slices,
                                                   DeviceSpan<const float> field,
                                                   const PowerBins& bins) {
  HEARTH_RETURN_IF_ERROR(CheckEdges(bins.edges));
  if (!bins.parallel_edges.empty()) HEARTH_RETURN_IF_ERROR(CheckEdges(bins.parallel_edges));
  const GridShape shape{box.n, box.n, static_cast<int>(slices)};
  const double depth = box.length_z * static_cast<double>(slices) / box.nz;
  const std::vector<int> bounds = ParallelBounds(shape, 2 * pi / depth, bins);
  const int z_count = bounds.back() - bounds.front();
  const int64_t half = shape.x / 2 + 1;
  const int64_t rings = std::ssize(bins.edges) - 1;
  const int64_t elements = rings * z_count * half;
  if (elements > std::numeric_limits<int32_t>::max()) {
    return absl::InvalidArgumentError(
        absl::StrCat(rings, " bins of k are too many for a grid this large; use fewer"));
  }
  std::vector<int32_t> starts;
  for (int64_t ring = 0; ring < rings; ++ring) {
    for (size_t i = 0; i + 1 < bounds.size(); ++i) {
      starts.push_back(static_cast<int32_t>((ring * z_count + bounds[i] - bounds[0]) * half));
    }
  }
  starts.push_back(static_cast<int32_t>(elements));

  const ModeLayout layout(stream.kind(), shape);
  const Buffer<float> modes = ToModes(stream, layout, field);
  const Buffer<double> edges = stream.ToDevice(bins.edges);
  const GatherModes gather{.layout = layout,
                           .modes = modes,
                           .unit_across = 2 * pi / box.length,
                           .unit_along = 2 * pi / depth,
                           .edges = edges,
                           .cylindrical = !bins.parallel_edges.empty(),
                           .wedge_slope = bins.wedge_slope,
                           .wedge_buffer = bins.wedge_buffer,
                           .first_z = bounds.front(),
                           .z_count = z_count};
  HEARTH_ASSIGN_OR_RETURN(
      const std::vector<Moments> sums,
      stream.ToHost(SumSegments<Moments>(stream, stream.ToDevice(starts), elements, gather)));

  const auto cells = static_cast<double>(shape.cells());
  std::vector<PowerBin> spectrum;
  spectrum.reserve(sums.size());
  for (const Moments& sum : sums) {
    spectrum.push_back(Average(sum, box.length * box.length * depth / (cells * cells)));
  }
  return spectrum;
}

int64_t PowerScratchBytes(const Box& box, int64_t slices, const PowerBins& bins) {
  const GridShape shape{box.n, box.n, static_cast<int>(slices)};
  const int64_t edges = std::ssize(bins.edges);
  // A sum for each bin, and one for each piece of some thousands of elements.
  const int64_t sums =
      edges * (2 + 2 * std::ssize(bins.parallel_edges) + int64_t{shape.half_z()} * shape.x / 1024);
  return ModeLayout::MostBytes(shape) + FftWorkBytes(shape) + 2 * sums * int64_t{sizeof(Moments)};
}

}  // namespace hearth::reion
