#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>
#include <numbers>

#include "absl/strings/str_cat.h"
#include "kernels/device/launch.cuh"
#include "kernels/device/mode_layout.h"
#include "kernels/diffuse/spectrum.h"
#include "kernels/diffuse/term_weights.h"

namespace hearth::diffuse {
namespace {

// An index on the sphere is inside it, however the sums were rounded.
constexpr double kSlack = 1 + 1e-9;

// These keep a place in a spectrum within 32 bits, and a phase within an int.
constexpr double kMostLanes = 4e9;
constexpr double kMostIndex = 30000;

int SmoothLength(double least) {
  for (int length = 2 * static_cast<int>(std::ceil(least / 2));; length += 2) {
    int rest = length;
    for (const int prime : {2, 3, 5, 7}) {
      while (rest % prime == 0) rest /= prime;
    }
    if (rest == 1) return length;
  }
}

// The rows of one column that have a lane inside the sphere. It may have none.
SpectrumColumn ColumnAt(const Symmetric3& metric, double d_min, int k, int first_l) {
  int low = std::numeric_limits<int>::max();
  int high = std::numeric_limits<int>::min();
  for (int l = first_l; l < first_l + SpectrumRow::kLanes; ++l) {
    const double middle = -(metric.xy * k + metric.xz * l) / metric.xx;
    const double reach_squared =
        middle * middle + (kSlack / (d_min * d_min) - metric.At({0, k, l})) / metric.xx;
    if (reach_squared < 0) continue;
    const auto first = static_cast<int>(std::ceil(middle - std::sqrt(reach_squared)));
    const auto last = static_cast<int>(std::floor(middle + std::sqrt(reach_squared)));
    if (first > last) continue;
    low = std::min(low, first);
    high = std::max(high, last);
  }
  return {.k = k, .first_l = first_l, .first_h = low, .rows = low <= high ? high - low + 1 : 0};
}

// Each element is one lane of one row.
struct AddModes {
  DeviceSpan<const SpectrumColumn> columns;
  TermWeights weights;
  GridShape shape;
  DeviceSpan<const float> axis_factors;
  DeviceSpan<const Complex> modes;
  DeviceSpan<SpectrumRow> spectrum;

  __host__ __device__ const SpectrumColumn& ColumnOf(int64_t row) const {
    int64_t first = 0;
    for (int64_t count = columns.size(); count > 1; count -= count / 2) {
      if (columns[first + count / 2].first_row <= row) first += count / 2;
    }
    return columns[first];
  }

  __host__ __device__ void operator()(int64_t i) const {
    const int64_t row = i / SpectrumRow::kLanes;
    const auto lane = static_cast<int>(i % SpectrumRow::kLanes);
    const SpectrumColumn& column = ColumnOf(row);
    const int h = column.first_h + static_cast<int>(row - column.first_row);
    const int k = column.k;
    const int l = column.first_l + lane;
    const TermWeights& w = weights;
    if (std::abs(h) > w.limits.h || std::abs(k) > w.limits.k || l > w.limits.l) return;
    const float x = w.xh * h;
    const float y = w.yh * h + w.yk * k;
    const float z = w.zh * h + w.zk * k + w.zl * l;
    const float s_squared = x * x + y * y + z * z;
    if (s_squared > w.most_s_squared) return;

    float weight = w.constant;
    for (int g = 0; g < w.gaussians; ++g) weight += w.height[g] * std::exp2(w.decay[g] * s_squared);
    if (!axis_factors.empty()) {
      weight *= axis_factors[std::abs(h)] * axis_factors[shape.x / 2 + std::abs(k)] *
                axis_factors[shape.x / 2 + shape.y / 2 + l];
    }
    const int64_t line = int64_t{IndexOfWave(h, shape.x)} * shape.y + IndexOfWave(k, shape.y);
    const Complex mode = modes[line * shape.half_z() + l];
    spectrum[row].re[lane] += weight * mode.re;
    spectrum[row].im[lane] -= weight * mode.im;  // ForwardFft has the opposite sign.
  }
};

}  // namespace

absl::Status Sphere::Check() const {
  const std::string edges = absl::StrCat(cell.a, " x ", cell.b, " x ", cell.c, " Å");
  if (!cell.IsValid()) {
    return absl::InvalidArgumentError(absl::StrCat("no cell has edges of ", edges,
                                                   " and angles of ", cell.alpha, ", ", cell.beta,
                                                   " and ", cell.gamma, " degrees"));
  }
  if (!(d_min > 0 && std::isfinite(d_min))) {
    return absl::InvalidArgumentError(
        absl::StrCat("d_min is ", d_min, " Å, but must be a number above 0"));
  }
  const double index = std::max({cell.a, cell.b, cell.c}) / d_min;
  if (index <= kMostIndex && MostLanes() <= kMostLanes) return absl::OkStatus();
  return absl::InvalidArgumentError(
      absl::StrCat("the grid is too large: a cell of ", edges, " at d_min = ", d_min,
                   " Å has about ", Count(), " reflections in P 1 and indices up to ",
                   std::floor(index), ", where the limits are ", kMostLanes, " with padding and ",
                   kMostIndex, "; raise d_min, or collapse to a smaller cell"));
}

double Sphere::Count() const {
  return 2 * std::numbers::pi / 3 * cell.Volume() / (d_min * d_min * d_min);
}

// Each line of one h and k is padded at both ends, and may lie between lines that are longer.
double Sphere::MostLanes() const {
  const Miller limits = Limits();
  const double lines = (2.0 * limits.h + 1) * (2.0 * limits.k + 1);
  const double rim = (2.0 * limits.h + 2.0 * limits.k + 2) * (limits.l + SpectrumRow::kLanes);
  return std::min(Count() + 2 * SpectrumRow::kLanes * lines + rim,
                  lines * (limits.l + SpectrumRow::kLanes));
}

Miller Sphere::Limits() const {
  const auto limit = [this](double edge) { return static_cast<int32_t>(kSlack * edge / d_min); };
  return {limit(cell.a), limit(cell.b), limit(cell.c)};
}

GridShape Sphere::Grid(double rate) const {
  const auto length = [this, rate](double edge, int limit) {
    return SmoothLength(std::max(2 * rate * edge / d_min, 2.0 * limit + 1));
  };
  const Miller limits = Limits();
  return {length(cell.a, limits.h), length(cell.b, limits.k), length(cell.c, limits.l)};
}

SpectrumLayout SpectrumLayout::For(Stream& stream, const Sphere& sphere) {
  SpectrumLayout layout{.sphere = sphere};
  const Symmetric3 metric = sphere.cell.ReciprocalMetric();
  const Miller limits = sphere.Limits();
  for (int first_l = 0; first_l <= limits.l; first_l += SpectrumRow::kLanes) {
    for (int k = -limits.k; k <= limits.k; ++k) {
      SpectrumColumn column = ColumnAt(metric, sphere.d_min, k, first_l);
      if (column.rows == 0) continue;
      column.first_row = layout.rows;
      layout.rows += column.rows;
      layout.columns.push_back(column);
    }
  }
  layout.device_columns = stream.ToDevice(layout.columns);
  return layout;
}

std::vector<SpectrumColumn> ColumnsWithin(const SpectrumLayout& layout, double d_min) {
  if (d_min <= layout.sphere.d_min) return layout.columns;
  const Symmetric3 metric = layout.sphere.cell.ReciprocalMetric();
  const Miller limits = Sphere{layout.sphere.cell, d_min}.Limits();
  std::vector<SpectrumColumn> parts;
  for (const SpectrumColumn& whole : layout.columns) {
    if (std::abs(whole.k) > limits.k || whole.first_l > limits.l) continue;
    SpectrumColumn part = ColumnAt(metric, d_min, whole.k, whole.first_l);
    if (part.rows == 0) continue;
    part.first_row = whole.first_row + (part.first_h - whole.first_h);
    parts.push_back(part);
  }
  return parts;
}

TermWeights TermWeights::For(const Cell& cell, const GridTerm& term) {
  const Matrix3 m = cell.ToFractional();
  const auto single = [](double value) { return static_cast<float>(value); };
  TermWeights weights{.xh = single(m[0][0]),
                      .yh = single(m[0][1]),
                      .yk = single(m[1][1]),
                      .zh = single(m[0][2]),
                      .zk = single(m[1][2]),
                      .zl = single(m[2][2]),
                      .limits = Sphere{cell, term.d_min}.Limits(),
                      // With room for the rounding of floats.
                      .most_s_squared = single(1.001 / (term.d_min * term.d_min))};
  const auto add = [&](double height, double b) {
    if (b == 0) {
      weights.constant += single(height);
    } else if (height != 0) {
      weights.height[weights.gaussians] = single(height);
      weights.decay[weights.gaussians++] = single(-b / 4 * std::numbers::log2e);
    }
  };
  for (int i = 0; i < term.factor.terms; ++i) add(term.factor.a[i], term.factor.b[i] + term.b);
  add(term.factor.c, term.b);
  return weights;
}

void AddGridPlainly(Stream& stream, const SpectrumLayout& layout, const GridTerm& term,
                    DeviceSpan<const float> cells, DeviceSpan<SpectrumRow> spectrum) {
  Buffer<Complex> modes = stream.Allocate<Complex>(term.shape.modes());
  ForwardFft(stream, term.shape, cells, modes);
  ForEach(stream, layout.rows * SpectrumRow::kLanes,
          AddModes{layout.device_columns, TermWeights::For(layout.sphere.cell, term), term.shape,
                   term.axis_factors, modes, spectrum},
          /*cost=*/32);
}

void AddGrid(Stream& stream, const SpectrumLayout& layout, const GridTerm& term,
             DeviceSpan<const float> cells, DeviceSpan<SpectrumRow> spectrum) {
  if (stream.kind() != DeviceKind::kCpu) {
    return AddGridPlainly(stream, layout, term, cells, spectrum);
  }
  const GridShape& shape = term.shape;
  const auto copy = [&](int x, const Plane& plane) {
    for (int64_t y = 0; y < shape.y; ++y) {
      std::memcpy(plane.values + y * plane.stride, &cells[(int64_t{x} * shape.y + y) * shape.z],
                  shape.z * sizeof(float));
    }
    return true;
  };
  AddPlanes(stream, layout, term, PlaneOrder::kRowsAlongZ, copy, spectrum);
}

int64_t TransformBytes(DeviceKind kind, const GridShape& shape) {
  if (kind != DeviceKind::kCpu) {
    return shape.modes() * int64_t{sizeof(Complex)} + FftWorkBytes(shape);
  }
  return int64_t{shape.x} * shape.y * (shape.z / 2 / SpectrumRow::kLanes + 1) *
         int64_t{sizeof(SpectrumRow)};
}

double TransformCost(const GridShape& shape) {
  return 2e4 + 1.5 * shape.x * (shape.y + SpectrumRow::kLanes) * (shape.z + SpectrumRow::kLanes);
}

}  // namespace hearth::diffuse
