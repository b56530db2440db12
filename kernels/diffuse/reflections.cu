// Symmetry in both directions: from a spectrum to a list of reflections, and from a list to a map.

#include <algorithm>
#include <cmath>
#include <limits>

#include "absl/strings/str_cat.h"
#include "base/status_macros.h"
#include "kernels/device/launch.cuh"
#include "kernels/device/math.h"
#include "kernels/device/mode_layout.h"
#include "kernels/diffuse/density_map.h"
#include "kernels/diffuse/reflections.h"

namespace hearth::diffuse {
namespace {

constexpr int kLanes = SpectrumRow::kLanes;
constexpr int kDenominator = SymmetryOperator::kDenominator;

// A phase code is twice one of these, plus 1 if the spectrum holds the mate's Friedel opposite.
// Those below kAbsent are SymmetryOperator::Phase.
constexpr int kAbsent = kDenominator;

__host__ __device__ Complex Turn(int phase, double length) {
  const SineAndCosine turn = SinCosOfTurns(static_cast<double>(phase) / kDenominator);
  return {static_cast<float>(length * turn.cosine), static_cast<float>(length * turn.sine)};
}

__host__ __device__ Complex Times(Complex a, Complex b) {
  return {a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re};
}

struct PlaceMates {
  DeviceSpan<const Miller> indices;
  DeviceSpan<const SymmetryOperator> mates;
  DeviceSpan<const SymmetryOperator> centrings;
  int32_t most_k;
  DeviceSpan<const int64_t> row_at_zero_h;  // [l / kLanes][k + most_k]
  DeviceSpan<uint32_t> places;
  DeviceSpan<uint8_t> phases;

  __host__ __device__ void operator()(int64_t reflection) const {
    const Miller index = indices[reflection];
    bool absent = false;
    for (int64_t i = 0; i < centrings.size(); ++i) absent |= centrings[i].Phase(index) != 0;
    for (int64_t i = 0; i < mates.size(); ++i) {
      Miller mate = mates[i].Rotate(index);
      const bool opposite = mate.l < 0;
      if (opposite) mate = {-mate.h, -mate.k, -mate.l};
      const int64_t row =
          row_at_zero_h[mate.l / kLanes * (2 * most_k + 1) + mate.k + most_k] + mate.h;
      const int phase = absent ? kAbsent : mates[i].Phase(index);
      places[reflection * mates.size() + i] = static_cast<uint32_t>(row * kLanes + mate.l % kLanes);
      phases[reflection * mates.size() + i] = static_cast<uint8_t>(2 * phase + (opposite ? 1 : 0));
    }
  }
};

struct SumMates {
  int32_t mates;
  DeviceSpan<const uint32_t> places;
  DeviceSpan<const uint8_t> phases;
  DeviceSpan<const Complex> phase_factors;
  DeviceSpan<const SpectrumRow> spectrum;
  DeviceSpan<Complex> f;

  // Each run of l starts on a new page, which the CPU cannot foresee.
  __host__ __device__ void FetchAhead([[maybe_unused]] int64_t entry) const {
#if !defined(__CUDA_ARCH__) && !defined(HEARTH_STRICT)
    constexpr int kAhead = 256;
    const SpectrumRow& row = spectrum[places[std::min(entry + kAhead, places.size() - 1)] / kLanes];
    __builtin_prefetch(&row.re);
    __builtin_prefetch(&row.im);
#endif
  }

  __host__ __device__ void operator()(int64_t reflection) const {
    Complex sum = {0, 0};
    for (int64_t entry = reflection * mates; entry < (reflection + 1) * mates; ++entry) {
      if (reflection % 4 == 0) FetchAhead(entry);
      const uint32_t place = places[entry];
      const uint8_t code = phases[entry];
      const SpectrumRow& row = spectrum[place / kLanes];
      const float im = row.im[place % kLanes];
      const Complex term =
          Times(phase_factors[code / 2], {row.re[place % kLanes], code % 2 == 0 ? im : -im});
      sum = {sum.re + term.re, sum.im + term.im};
    }
    f[reflection] = sum;
  }
};

// F(rotation^T h) = F(h) exp(-2 pi i h . translation). The last element sets 000.
struct ExpandToModes {
  DeviceSpan<const SymmetryOperator> operators;
  DeviceSpan<const Miller> indices;
  DeviceSpan<const Complex> f;
  double f000;
  double volume;
  GridShape shape;
  DeviceSpan<Complex> modes;

  __host__ __device__ void Set(int h, int k, int l, Complex value) const {
    if (l < 0) return;
    modes[(int64_t{IndexOfWave(h, shape.x)} * shape.y + IndexOfWave(k, shape.y)) * shape.half_z() +
          l] = value;
  }

  __host__ __device__ void operator()(int64_t reflection) const {
    if (reflection == indices.size()) return Set(0, 0, 0, {static_cast<float>(f000 / volume), 0});
    const Miller index = indices[reflection];
    if (index.h == 0 && index.k == 0 && index.l == 0) return;
    // Where mates coincide the last one stays, and that is the list's own.
    for (int64_t i = operators.size() - 1; i >= 0; --i) {
      const Miller m = operators[i].Rotate(index);
      if (2 * std::abs(m.h) >= shape.x || 2 * std::abs(m.k) >= shape.y ||
          2 * std::abs(m.l) >= shape.z) {
        continue;
      }
      const Complex value = Times(f[reflection], Turn(-operators[i].Phase(index), 1 / volume));
      Set(m.h, m.k, m.l, {value.re, -value.im});  // InverseFft has the opposite sign.
      Set(-m.h, -m.k, -m.l, value);
    }
  }
};

// The smallest that holds every mate. A cell need not have exactly the symmetry of its group.
Sphere SphereAround(const Cell& cell, const std::vector<SymmetryOperator>& mates,
                    std::span<const Miller> indices) {
  const Symmetric3 metric = cell.ReciprocalMetric();
  const double longest = std::max({cell.a, cell.b, cell.c});
  double most = 1 / (longest * longest);
  std::vector<Symmetric3> seen;
  for (const SymmetryOperator& mate : mates) {
    Matrix3 rotation;
    for (int i = 0; i < 9; ++i) rotation[i / 3][i % 3] = mate.rotation[i / 3][i % 3];
    const Symmetric3 turned = Transformed(rotation, metric);
    if (std::ranges::find(seen, turned) != seen.end()) continue;
    seen.push_back(turned);
    for (const Miller& index : indices) most = std::max(most, turned.At(index));
  }
  return {cell, 1 / std::sqrt(most)};
}

}  // namespace

int64_t Reflections::bytes() const {
  return indices.bytes() + layout.device_columns.bytes() + places.bytes() + phases.bytes() +
         phase_factors.bytes();
}

absl::StatusOr<Reflections> MakeReflections(Stream& stream, const Crystal& crystal,
                                            std::span<const Miller> indices) {
  if (indices.empty()) {
    return absl::InvalidArgumentError("there are no reflections; widen the range of resolution");
  }
  std::vector<SymmetryOperator> mates;
  std::vector<SymmetryOperator> centrings;
  for (const SymmetryOperator& op : crystal.operators) {
    if (op.rotation == SymmetryOperator{}.rotation) centrings.push_back(op);
    if (std::ranges::find(mates, op.rotation, &SymmetryOperator::rotation) == mates.end()) {
      mates.push_back(op);
    }
  }
  if (centrings.empty() || mates.size() * centrings.size() != crystal.operators.size()) {
    return absl::InvalidArgumentError(
        absl::StrCat("the ", crystal.operators.size(), " symmetry operators are not a group"));
  }
  const Sphere sphere = SphereAround(crystal.cell, mates, indices);
  HEARTH_RETURN_IF_ERROR(sphere.Check());

  const int64_t entries = std::ssize(indices) * std::ssize(mates);
  std::vector<Complex> phase_factors(kAbsent + 1, Complex{0, 0});
  for (int phase = 0; phase < kAbsent; ++phase) {
    phase_factors[phase] = Turn(phase, static_cast<double>(centrings.size()));
  }
  Reflections reflections{.crystal = crystal,
                          .indices = stream.ToDevice(indices),
                          .layout = SpectrumLayout::For(stream, sphere),
                          .mates = static_cast<int32_t>(mates.size()),
                          .places = stream.Allocate<uint32_t>(entries),
                          .phases = stream.Allocate<uint8_t>(entries),
                          .phase_factors = stream.ToDevice(phase_factors)};

  const Miller limits = sphere.Limits();
  const int64_t width = 2 * limits.k + 1;
  std::vector<int64_t> row_at_zero_h((limits.l / kLanes + 1) * width);
  for (const SpectrumColumn& column : reflections.layout.columns) {
    row_at_zero_h[column.first_l / kLanes * width + column.k + limits.k] =
        column.first_row - column.first_h;
  }
  const Buffer<SymmetryOperator> device_mates = stream.ToDevice(mates);
  const Buffer<SymmetryOperator> device_centrings = stream.ToDevice(centrings);
  const Buffer<int64_t> device_rows = stream.ToDevice(row_at_zero_h);
  ForEach(stream, reflections.size(),
          PlaceMates{reflections.indices, device_mates, device_centrings, limits.k, device_rows,
                     reflections.places, reflections.phases},
          /*cost=*/4 * std::ssize(mates));
  HEARTH_RETURN_IF_ERROR(stream.status());
  return reflections;
}

void Collapse(Stream& stream, const Reflections& reflections,
              DeviceSpan<const SpectrumRow> spectrum, DeviceSpan<Complex> f) {
  ForEach(stream, reflections.size(),
          SumMates{reflections.mates, reflections.places, reflections.phases,
                   reflections.phase_factors, spectrum, f},
          /*cost=*/2 * int64_t{reflections.mates});
}

Buffer<float> DensityMap(Stream& stream, const Crystal& crystal, DeviceSpan<const Miller> indices,
                         DeviceSpan<const Complex> f, double f000, const GridShape& shape) {
  const Buffer<SymmetryOperator> operators = stream.ToDevice(crystal.operators);
  Buffer<Complex> modes = stream.AllocateZeros<Complex>(shape.modes());
  ForEach(stream, indices.size() + 1,
          ExpandToModes{operators, indices, f, f000, crystal.cell.Volume(), shape, modes},
          /*cost=*/16 * operators.size());
  Buffer<float> density = stream.Allocate<float>(shape.cells());
  InverseFft(stream, shape, modes, density);
  return density;
}

}  // namespace hearth::diffuse
