#include <algorithm>
#include <cmath>
#include <numbers>

#include "kernels/device/reduce.cuh"
#include "kernels/reion/brightness.h"
#include "kernels/reion/ionisation.h"
#include "kernels/reion/ionisation_cells.h"
#include "kernels/reion/tables.h"

namespace hearth::reion {
namespace {

// With fewer photons per baryon than this, no bubble is sought.
constexpr double kFewestPhotons = 1e-5;

template <class F>
void ForEachCell(Stream& stream, int64_t cells, const F& f) {
  if (stream.kind() == DeviceKind::kCpu) {
    ForEachWithSimd(stream, cells, f);
  } else {
    ForEach(stream, cells, f);
  }
}

// Eight values at a time, since the CPU stores each element's sum back to its lane.
struct AddOctet {
  DeviceSpan<const float> field;

  __host__ __device__ void operator()(int64_t octet, float& sum) const {
    const int64_t i = 8 * octet;
    if (i + 8 <= field.size()) {
      sum += ((field[i] + field[i + 1]) + (field[i + 2] + field[i + 3])) +
             ((field[i + 4] + field[i + 5]) + (field[i + 6] + field[i + 7]));
    } else {
      for (int64_t cell = i; cell < field.size(); ++cell) sum += field[cell];
    }
  }
};

struct KeepLargest {
  DeviceSpan<const float> field;
  __host__ __device__ void operator()(int64_t cell, GridTotal& total) const {
    total.largest = Max(total.largest, field[cell]);
  }
};

// The one count of a box whose recombinations are homogeneous.
struct AddUniformRecombinations {
  RecombinationRates rates;
  DeviceSpan<const float> summed_rate;
  DeviceSpan<const float> summed_neutral;
  DeviceSpan<const float> earlier;
  float cells;
  float redshift;
  float duration;
  DeviceSpan<float> recombinations;

  __host__ __device__ void operator()(int64_t /*only*/) const {
    recombinations[0] = earlier[0] + rates(redshift, summed_rate[0] / cells) * duration *
                                         (1 - summed_neutral[0] / cells);
  }
};

// One axis of the greatest r^2 - d^2 over all spheres, in cells, where d is the distance to a
// sphere's centre. That maximum can be taken one axis at a time.
struct SpreadAlongAxis {
  DeviceSpan<const float> from;
  float per_cell_size;  // Above 0 if `from` holds radii rather than an earlier axis's result.
  int64_t stride;
  int size;
  int reach;
  DeviceSpan<float> to;

  __host__ __device__ void operator()(int64_t cell) const {
    const int here = static_cast<int>(cell / stride % size);
    float best = 0;
    for (int step = -reach; step <= reach; ++step) {
      int there = here + step;
      there += there < 0 ? size : there >= size ? -size : 0;
      float room = from[cell + (there - here) * stride];
      if (per_cell_size > 0) room = (room * per_cell_size) * (room * per_cell_size);
      best = Max(best, room - static_cast<float>(step * step));
    }
    to[cell] = best;
  }
};

bool SmoothsRecombinations(const BubbleParameters& bubbles) {
  return bubbles.recombinations == Recombinations::kInhomogeneous && !bubbles.cell_recombinations;
}

}  // namespace

// A field at any radius of the ladder. It is transformed when a radius first needs it.
class Ionisation::Smoothed {
 public:
  Smoothed(const Ionisation& owner, DeviceSpan<const float> field, bool smooths)
      : owner_(owner), field_(field), smooths_(smooths) {}

  // Valid until the next call. The first radius stands for the cell, and is not smoothed.
  DeviceSpan<const float> At(int radius) {
    if (!smooths_ || radius == 0) return field_;
    if (smoothed_.size() == 0) {
      spectrum_ = Transform(owner_.stream_, owner_.box_, field_);
      smoothed_ = owner_.stream_.Allocate<float>(field_.size());
    }
    FilterField(owner_.stream_, owner_.box_, spectrum_, owner_.windows_, radius, smoothed_);
    return smoothed_;
  }

 private:
  const Ionisation& owner_;
  DeviceSpan<const float> field_;
  bool smooths_;
  Spectrum spectrum_;
  Buffer<float> smoothed_;
};

Ionisation::Ionisation(Stream& stream, const Cosmology& cosmology, const Box& box,
                       const Astrophysics& astrophysics, const Windows& windows)
    : stream_(stream),
      cosmology_(cosmology),
      box_(box),
      astrophysics_(astrophysics),
      windows_(windows),
      abundance_(cosmology, astrophysics.sources, Threshold::kIonising),
      zeros_(stream.AllocateZeros<float>(box.cells())) {
  if (astrophysics.bubbles.recombinations != Recombinations::kNone) {
    rates_ = stream.ToDevice(TabulateRecombinations(cosmology));
  }
}

int64_t Ionisation::KeptBytes(const Box& box) {
  return (box.cells() + RecombinationRates::kRedshifts * RecombinationRates::kColumns) *
         static_cast<int64_t>(sizeof(float));
}

int64_t Ionisation::ScratchBytes(const Box& box, const Astrophysics& astrophysics) {
  const int64_t grid = box.cells() * static_cast<int64_t>(sizeof(float));
  const int smoothed = 1 + (astrophysics.heating.enabled ? 1 : 0) +
                       (SmoothsRecombinations(astrophysics.bubbles) ? 1 : 0);
  constexpr int64_t kSums = 64 << 10;
  // The search ends before five of the result's grids exist. Entire spheres then take one more.
  const int64_t search = smoothed * (grid + SpectrumBytes(box)) + grid + FilterScratchBytes(box);
  return std::max(search - 5 * grid, grid) + kSums;
}

void Ionisation::Step(DeviceSpan<const float> density, const Snapshot* previous, Snapshot& now,
                      absl::FunctionRef<void(double)> progress) {
  now.mean_free_path = stream_.AllocateZeros<float>(box_.cells());
  now.ionisation_rate = stream_.AllocateZeros<float>(box_.cells());
  const PhotonBudget photons = BudgetAt(now.redshift);
  if (photons.mean >= kFewestPhotons) FindBubbles(density, previous, photons, now, progress);
  Settle(density, previous, photons, now);
  Recombine(density, previous, now);
  Shine(density, now);
}

DeviceSpan<const float> Ionisation::OrZeros(const Buffer<float>& field) const {
  return field.size() == box_.cells() ? field : zeros_;
}

bool Ionisation::HoldsASource(int radius, double redshift) const {
  return cosmology_.MassOfRadius(windows_.radii[radius]) >= abundance_.MinimumMass(redshift);
}

// The floors are 21cmFAST's.
PhotonBudget Ionisation::BudgetAt(double redshift) const {
  PhotonBudget photons;
  photons.cells = static_cast<float>(box_.cells());
  photons.mean = static_cast<float>(abundance_.Mean(Weight::kIonising, redshift));
  double least_mean = 1e-7 * astrophysics_.sources.PivotEfficiency();
  if (astrophysics_.sources.model == SourceModel::kEulerianIntegral) {
    least_mean = abundance_.Mean(Weight::kIonising, astrophysics_.heating.max_redshift);
    photons.least = static_cast<float>(least_mean);
  }
  photons.least_mean = static_cast<float>(std::max(least_mean, 1e-30));
  return photons;
}

// Smoothing x_e and the recombinations is most of a radius's cost, and is wasted where the
// brightest cell falls short even with no recombinations. A window rings, but never to twice a
// field's largest value. An accelerator would lose more by waiting for the answer than it saves.
float Ionisation::PhotonsWorthTesting(const Snapshot& now) {
  if (stream_.kind() != DeviceKind::kCpu) return 0;
  const Buffer<float>& x_e = now.thermal.ionised_fraction;
  const Buffer<GridTotal> total = Sum<GridTotal>(stream_, x_e.size(), KeepLargest{x_e});
  return stream_.ok() ? 1 - 2 * total.span()[0].largest : 0;
}

void Ionisation::FindBubbles(DeviceSpan<const float> density, const Snapshot* previous,
                             PhotonBudget photons, Snapshot& now,
                             absl::FunctionRef<void(double)> progress) {
  const BubbleParameters& bubbles = astrophysics_.bubbles;
  const double z = now.redshift;
  const double earlier = previous != nullptr ? previous->means.recombinations : 0;
  const bool uniform = bubbles.recombinations == Recombinations::kHomogeneous;
  Smoothed smoothed_density(*this, density, true);
  Smoothed x_e(*this, OrZeros(now.thermal.ionised_fraction), astrophysics_.heating.enabled);
  Smoothed recombinations(*this, earlier > 0 && !uniform ? previous->recombinations : zeros_,
                          earlier > 0 && SmoothsRecombinations(bubbles));

  // Gamma_12 per Mpc of mean free path and photon per baryon (Sobacchi & Mesinger 2014).
  constexpr double kThresholdCrossSection = 6.3e-18;
  const double rate = 1e12 * kMegaparsec * (1 + z) * (1 + z) * kThresholdCrossSection *
                      bubbles.alpha_uvb / (bubbles.alpha_uvb + 2.75) *
                      cosmology_.baryon_number_density() * cosmology_.Hubble(z) /
                      astrophysics_.sources.t_star;

  const float worth_testing = PhotonsWorthTesting(now);
  Buffer<float> conditional = stream_.Allocate<float>(box_.cells());
  photons.conditional = conditional;
  const int radii = static_cast<int>(windows_.radii.size());
  const std::vector<ConditionalTable> tables = MakeTables(stream_, radii, [&](int index) {
    return abundance_.Conditional(Weight::kIonising, z, windows_.radii[index]);
  });
  for (int index = 0; index < radii && stream_.ok(); ++index) {
    progress(static_cast<double>(index) / radii);
    if (!HoldsASource(index, z)) continue;
    const double radius = windows_.radii[index];
    const DeviceSpan<const float> delta = smoothed_density.At(index);
    const Buffer<GridTotal> total = LookUpGrid(stream_, {tables[index]}, delta, conditional);
    photons.total = total;
    if (worth_testing > 0 && stream_.ok() &&
        photons.Scale(photons.total[0].largest, photons.total[0]) < worth_testing) {
      continue;
    }
    ForEachCell(stream_, box_.cells(),
                MarkBubbles{.photons = photons,
                            .density = delta,
                            .ionised_fraction = x_e.At(index),
                            .recombinations = recombinations.At(index),
                            .uniform_recombinations = uniform ? static_cast<float>(earlier) : 0,
                            .radius = static_cast<float>(radius),
                            .rate_per_photon = static_cast<float>(rate * radius),
                            .bubble_radius = now.mean_free_path,
                            .ionisation_rate = now.ionisation_rate});
  }
}

void Ionisation::Settle(DeviceSpan<const float> density, const Snapshot* previous,
                        PhotonBudget photons, Snapshot& now) {
  const BubbleParameters& bubbles = astrophysics_.bubbles;
  const double z = now.redshift;
  const int64_t cells = box_.cells();
  const bool dark = photons.mean < kFewestPhotons;
  const bool heated = astrophysics_.heating.enabled;
  const PrimordialGas primordial = heated ? PrimordialGas{} : RecombinationHistory(z);

  // 21cmFAST leaves a cell that is too light for a source wholly neutral, once there are bubbles.
  const bool partly_ionised = !dark && HoldsASource(0, z);
  GridLookUp look_up;
  if (partly_ionised) {
    look_up.table = abundance_.Conditional(Weight::kIonising, z, windows_.radii[0]);
  } else {
    photons.least = 0;
  }
  now.collapsed_fraction = stream_.Allocate<float>(cells);
  const Buffer<GridTotal> total = LookUpGrid(stream_, look_up, density, now.collapsed_fraction);
  photons.conditional = now.collapsed_fraction;
  photons.total = total;

  Buffer<float> covered;
  if (bubbles.ionise_entire_sphere && !dark) {
    covered = CoverWithSpheres(stream_, box_, now.mean_free_path, windows_.radii.back());
  }
  now.neutral_fraction = stream_.Allocate<float>(cells);
  now.reionisation_redshift = stream_.Allocate<float>(cells);
  now.kinetic_temperature = stream_.Allocate<float>(cells);
  ForEachCell(
      stream_, cells,
      SettleCells{
          .photons = photons,
          .in_bubble = covered.size() > 0 ? covered : now.mean_free_path,
          .density = density,
          .ionised_fraction =
              OrZeros(dark || partly_ionised ? now.thermal.ionised_fraction : zeros_),
          .neutral_temperature = OrZeros(now.thermal.kinetic_temperature),
          .earlier_redshift = previous != nullptr ? previous->reionisation_redshift : zeros_,
          .uniform_ionised_fraction = dark ? static_cast<float>(primordial.ionised_fraction) : 0,
          .primordial_temperature = static_cast<float>(primordial.temperature),
          .adiabatic_slope = static_cast<float>(AdiabaticSlope(z)),
          .redshift = static_cast<float>(z),
          .reionised_temperature = static_cast<float>(bubbles.reionised_temperature),
          .log_fresh_heat = static_cast<float>(1.7 * std::log2(bubbles.reionised_temperature)),
          .background_heat = static_cast<float>(std::pow(2500 * (1 + z), 1.7)),
          .compton_time = static_cast<float>(std::numbers::log2e * std::pow((1 + z) / 7.1, 2.5)),
          .per_efficiency =
              static_cast<float>(1 / std::max(astrophysics_.sources.PivotEfficiency(), 1e-30)),
          .neutral_fraction = now.neutral_fraction,
          .reionisation_redshift = now.reionisation_redshift,
          .temperature = now.kinetic_temperature,
          .collapsed_fraction = now.collapsed_fraction});
}

void Ionisation::Recombine(DeviceSpan<const float> density, const Snapshot* previous,
                           Snapshot& now) {
  const Recombinations model = astrophysics_.bubbles.recombinations;
  if (model == Recombinations::kNone) {
    stream_.CopyOnDevice(zeros_, now.mean_free_path.span());
    stream_.CopyOnDevice(zeros_, now.ionisation_rate.span());
    return;
  }
  const double fall = previous != nullptr ? previous->redshift - now.redshift : 0;
  const auto duration = static_cast<float>(1e-15 * fall * cosmology_.TimePerRedshift(now.redshift));
  const auto redshift = static_cast<float>(now.redshift);
  const DeviceSpan<const float> earlier = previous != nullptr ? previous->recombinations : zeros_;
  if (model == Recombinations::kInhomogeneous) {
    now.recombinations = stream_.Allocate<float>(box_.cells());
    ForEachCell(stream_, box_.cells(),
                AddRecombinations{{rates_},
                                  density,
                                  now.ionisation_rate,
                                  now.neutral_fraction,
                                  earlier,
                                  redshift,
                                  duration,
                                  now.recombinations});
    return;
  }
  // A node such as 5.5 lies between two rows. 21cmFAST's single-precision step decides for one.
  constexpr auto kRowStep = static_cast<float>(RecombinationRates::kRedshiftStep);
  const auto on_row = static_cast<float>(kRowStep * std::round(double{redshift} / kRowStep));
  const Buffer<float> rate = SumOf(stream_, now.ionisation_rate);
  const Buffer<float> neutral = SumOf(stream_, now.neutral_fraction);
  now.recombinations = stream_.Allocate<float>(1);
  ForEach(stream_, 1,
          AddUniformRecombinations{{rates_},
                                   rate,
                                   neutral,
                                   earlier,
                                   static_cast<float>(box_.cells()),
                                   on_row,
                                   duration,
                                   now.recombinations});
}

void Ionisation::Shine(DeviceSpan<const float> density, Snapshot& now) {
  const double z = now.redshift;
  now.brightness_temperature = stream_.Allocate<float>(box_.cells());
  const SaturatedLine saturated{density, now.neutral_fraction,
                                static_cast<float>(SaturatedBrightness(cosmology_.parameters(), z)),
                                now.brightness_temperature};
  if (!astrophysics_.heating.enabled) {
    ForEachCell(stream_, box_.cells(), saturated);
    return;
  }
  now.optical_depth = stream_.Allocate<float>(box_.cells());
  ForEachCell(
      stream_, box_.cells(),
      Line{saturated, now.thermal.spin_temperature, static_cast<float>(kCmbTemperature * (1 + z)),
           static_cast<float>(1000 / (1 + z)), now.optical_depth});
}

Buffer<float> CoverWithSpheres(Stream& stream, const Box& box, DeviceSpan<const float> radii,
                               double largest) {
  Buffer<float> covered = stream.Allocate<float>(box.cells());
  Buffer<float> halfway = stream.Allocate<float>(box.cells());
  const auto spread = [&](DeviceSpan<const float> from, double per_cell_size, int64_t stride,
                          int size, DeviceSpan<float> to) {
    const int reach = std::min(size / 2, static_cast<int>(largest / box.cell_size()));
    ForEach(stream, box.cells(),
            SpreadAlongAxis{from, static_cast<float>(per_cell_size), stride, size, reach, to},
            1 + reach);
  };
  spread(radii, 1 / box.cell_size(), 1, box.nz, covered);
  spread(covered, 0, box.nz, box.n, halfway);
  spread(halfway, 0, int64_t{box.n} * box.nz, box.n, covered);
  return covered;
}

Buffer<float> SumOf(Stream& stream, DeviceSpan<const float> field) {
  return Sum<float>(stream, (field.size() + 7) / 8, AddOctet{field});
}

}  // namespace hearth::reion
