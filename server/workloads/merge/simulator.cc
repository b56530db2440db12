#include "server/workloads/merge/simulator.h"

#include <algorithm>
#include <cmath>
#include <gemmi/unitcell.hpp>
#include <numbers>
#include <random>
#include <tuple>

#include "absl/strings/str_cat.h"
#include "base/status_macros.h"
#include "base/text.h"

namespace hearth::merge {
namespace {

constexpr double kMostRows = 2e8;
constexpr double kWidthsInPassage = 3;  // A rocking curve is cut at this many deviations.
constexpr int kMostParts = 99;

std::tuple<int, int, int> Ordered(Miller index) { return {index.h, index.k, index.l}; }

absl::Status CheckOptions(const SimulationOptions& o) {
  HEARTH_RETURN_IF_ERROR(CheckCell(o.cell));
  const auto require = [](bool condition, const char* text) {
    return condition ? absl::OkStatus() : absl::InvalidArgumentError(text);
  };
  HEARTH_RETURN_IF_ERROR(require(o.wavelength > 0 && o.d_min > o.wavelength / 2,
                                 "d_min must be above half the wavelength"));
  HEARTH_RETURN_IF_ERROR(require(o.frames >= 1 && o.frames <= kMaxFrames && o.step != 0 &&
                                     std::fabs(o.step) <= 90 && std::fabs(o.start) < 1e6,
                                 "the sweep needs 1 to 1,000,000 frames of up to 90 degrees"));
  HEARTH_RETURN_IF_ERROR(require(
      o.mosaicity >= 0 && 2 * kWidthsInPassage * o.mosaicity < (kMostParts - 1) * std::fabs(o.step),
      "the mosaicity must be from 0 to 16 frames"));
  HEARTH_RETURN_IF_ERROR(require(o.a >= 0 && o.b >= 0 && o.zingers >= 0 && o.background > 0,
                                 "the errors cannot be negative"));
  const double box = 8 * o.cell[0] * o.cell[1] * o.cell[2] / std::pow(o.d_min, 3);
  const double parts = 1 + 2 * kWidthsInPassage * o.mosaicity / std::fabs(o.step);
  const double turns = std::max(1.0, o.frames * std::fabs(o.step) / 360);
  return require(box * turns * parts < kMostRows &&
                     std::max({o.cell[0], o.cell[1], o.cell[2]}) / o.d_min < kMaxIndex,
                 "this would be more than about 200 million rows");
}

class Simulator {
 public:
  Simulator(const SimulationOptions& options, Crystal crystal)
      : options_(options), random_(options.seed) {
    result_.crystal = std::move(crystal);
    result_.sweep = {.frames = options.frames, .start = options.start, .step = options.step};
    Orient();
    const double phase = 2 * std::numbers::pi * Uniform();
    for (int frame = 0; frame < options.frames; ++frame) {
      const double phi = gemmi::rad(options.step * frame);
      result_.frame_scale.push_back(std::exp(options.scale_drift * std::sin(2 * phi + phase) +
                                             options.scale_jitter * Normal()));
    }
  }

  Simulation Run() && {
    const Cell& cell = result_.crystal.cell;
    const ReciprocalMetric metric = MetricOf(cell);
    const auto limit = [&](int axis) { return static_cast<int>(cell[axis] / options_.d_min); };
    for (int h = -limit(0); h <= limit(0); ++h) {
      for (int k = -limit(1); k <= limit(1); ++k) {
        for (int l = -limit(2); l <= limit(2); ++l) {
          const Miller index = Miller::Of(h, k, l);
          const double inverse_d2 = metric.InverseD2(index);
          if (inverse_d2 > 0 && inverse_d2 * options_.d_min * options_.d_min <= 1 &&
              result_.crystal.space_group.point_group.asu.Contains(index)) {
            AddUnique(index, inverse_d2);
          }
        }
      }
    }
    return std::move(result_);
  }

 private:
  double Uniform() { return std::uniform_real_distribution<>()(random_); }
  double Normal() { return normal_(random_); }

  // A random U, times the B matrix of Busing and Levy (1967), Acta Cryst. 22, 457.
  void Orient() {
    const gemmi::Vec3 x = gemmi::Vec3{Normal(), Normal(), Normal()}.normalized();
    const gemmi::Vec3 y = x.cross(gemmi::Vec3{Normal(), Normal(), Normal()}).normalized();
    const gemmi::Vec3 z = x.cross(y);
    result_.sweep.orientation = {x.x, x.y, x.z, y.x, y.y, y.z, z.x, z.y, z.z};
    const auto [a, b, c, alpha, beta, gamma] = result_.crystal.cell;
    ub_ = gemmi::Mat33(x.x, y.x, z.x, x.y, y.y, z.y, x.z, y.z, z.z)
              .multiply(gemmi::UnitCell(a, b, c, alpha, beta, gamma).calculate_matrix_B());
  }

  void AddUnique(Miller index, double inverse_d2) {
    const SpaceGroup& group = result_.crystal.space_group;
    const std::vector<Rotation>& rotations = group.point_group.rotations;
    std::vector<Miller> equivalents;
    for (const Rotation& rotation : rotations) {
      const Miller rotated = rotation.Apply(index);
      if (std::ranges::count(equivalents, rotated) == 0) equivalents.push_back(rotated);
    }
    const bool centric = std::ranges::count(equivalents, -index) > 0;
    const size_t epsilon = rotations.size() / equivalents.size();

    const double real = Normal();
    const double imaginary = centric ? real : Normal();
    double mean = options_.counts * static_cast<double>(epsilon) *
                  std::exp(-options_.wilson_b * inverse_d2 / 2) *
                  (real * real + imaginary * imaginary) / 2;
    if (IsAbsent(index, {group.absences.data(), std::ssize(group.absences)})) mean = 0;
    const double half_difference = centric ? 0 : mean * options_.anomalous * Normal() / 2;
    const TrueIntensity truth{index, mean + half_difference, mean - half_difference};
    result_.truth.push_back(truth);
    for (const Miller equivalent : equivalents) {
      AddPassages(equivalent, truth.plus);
      if (!centric) AddPassages(-equivalent, truth.minus);
    }
  }

  // With the beam along x, r is on the sphere when its x component is -wavelength |r|^2 / 2.
  void AddPassages(Miller index, double intensity) {
    const gemmi::Vec3 r = ub_.multiply(gemmi::Vec3(index.h, index.k, index.l));
    const double cosine = -options_.wavelength * r.length_sq() / (2 * std::hypot(r.x, r.y));
    if (cosine <= -1) return;  // The blind region around the axis.
    const double turn = 360 / std::fabs(options_.step);
    for (const double side : {-1.0, 1.0}) {
      const double phi = gemmi::deg(side * std::acos(cosine) - std::atan2(r.y, r.x));
      const double frames = (phi - options_.start) / options_.step;
      const double first = frames - turn * std::floor(frames / turn);
      for (int n = 0; first + n * turn < options_.frames; ++n) {
        AddPassage(index, intensity, first + n * turn);
      }
    }
  }

  // `centre` is in frames from the start.
  void AddPassage(Miller index, double intensity, double centre) {
    const double width = options_.mosaicity / std::fabs(options_.step);
    const auto first = static_cast<int>(std::floor(centre - kWidthsInPassage * width));
    const auto last = static_cast<int>(std::floor(centre + kWidthsInPassage * width));
    const auto recorded_before = [&](int frame) {
      if (frame <= first || frame > last) return frame <= first ? 0.0 : 1.0;
      return std::erfc((centre - frame) / (width * std::numbers::sqrt2)) / 2;
    };
    const double shared_error = options_.a * options_.b * Normal();
    double zinger = Uniform() < options_.zingers ? options_.counts * (1 + 9 * Uniform()) : 0;
    for (int frame = std::max(first, 0); frame <= std::min(last, options_.frames - 1); ++frame) {
      const double fraction = recorded_before(frame + 1) - recorded_before(frame);
      const double expected = result_.frame_scale[frame] * fraction * intensity;
      const double sigma = std::sqrt(std::max(expected, 0.0) + options_.background);
      const double measured =
          expected * (1 + shared_error) + options_.a * sigma * Normal() + std::exchange(zinger, 0);
      Row row{.intensity = static_cast<float>(measured),
              .sigma = static_cast<float>(sigma),
              .fraction = static_cast<float>(fraction),
              .frame = frame,
              .index = index,
              .part = {.whole = 1}};
      if (last > first) {
        row.part = {.count = static_cast<uint16_t>(last - first + 1),
                    .number = static_cast<uint16_t>(frame - first + 1)};
      }
      result_.rows.push_back(row);
    }
  }

  const SimulationOptions& options_;
  std::mt19937_64 random_;
  std::normal_distribution<> normal_;
  gemmi::Mat33 ub_;
  Simulation result_;
};

}  // namespace

absl::StatusOr<Simulation> Simulate(const SimulationOptions& options) {
  HEARTH_RETURN_IF_ERROR(CheckOptions(options));
  HEARTH_ASSIGN_OR_RETURN(SpaceGroup group, FindSpaceGroup(options.space_group, options.cell));
  if (!AreSimilar(options.cell, Symmetrise(options.cell, group.point_group.rotations), 1e-6,
                  1e-4)) {
    return absl::InvalidArgumentError(
        absl::StrCat("the cell ", FormatCell(options.cell), " does not fit ", group.name));
  }
  return Simulator(options, {std::move(group), options.cell, options.wavelength}).Run();
}

double NormalisedError(const Simulation& simulation, std::span<const MergedReflection> merged) {
  // In units of sigma.
  CorrelationSums sums;
  for (const MergedReflection& row : merged) {
    const Miller index =
        Miller::Of(static_cast<int>(row.h), static_cast<int>(row.k), static_cast<int>(row.l));
    const auto truth =
        std::ranges::lower_bound(simulation.truth, Ordered(index), {},
                                 [](const TrueIntensity& known) { return Ordered(known.index); });
    if (truth == simulation.truth.end() || truth->index != index) return NAN;
    if (row.count_plus + row.count_minus == 0)
      sums.Add(row.mean / row.sigma, truth->plus / row.sigma);
    if (row.count_plus > 0) sums.Add(row.plus / row.sigma_plus, truth->plus / row.sigma_plus);
    if (row.count_minus > 0) sums.Add(row.minus / row.sigma_minus, truth->minus / row.sigma_minus);
  }
  return std::sqrt(std::max(sums.xx - sums.xy * sums.xy / sums.yy, 0.0) / sums.n);
}

}  // namespace hearth::merge
