#include "kernels/reion/abundance.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "kernels/reion/gauss_legendre.h"

namespace hearth::reion {
namespace {

using Knots = std::array<double, ConditionalTable::kKnots>;

constexpr double kPivotMass = 1e10;
constexpr double kGreatestHalo = 1e16;

// Below this many turnover masses the integrands are narrow, and panels must be too.
constexpr double kTurnoverRegion = 20;

// A region this close to its barrier counts as one halo.
constexpr double kCollapsed = 0.99;

// The barrier that a walk in the linear field of today must cross.
class Barrier {
 public:
  Barrier(MassFunction function, double growth) : moves_(function == MassFunction::kSt) {
    base_ = (function == MassFunction::kDelos ? kDelosBarrier : kCriticalOverdensity) / growth;
    if (moves_) base_ *= std::sqrt(kShethTormenA);
  }

  // Sheth, Mo & Tormen 2001, with the parameters of Barkana et al. 2001.
  double At(double variance) const {
    return moves_ ? base_ * (1 + 0.34 * std::pow(variance / (base_ * base_), kPower)) : base_;
  }

  // The barrier at the region's own variance, by Taylor's series to the fifth order from a halo's,
  // where it is `height` (Sheth & Tormen 2002). `step` is the share of the halo's variance by which
  // the two differ.
  double Extrapolate(double height, double step) const {
    double term = 1;
    double series = 1;
    for (int order = 1; order <= 5; ++order) {
      term *= -step * ((kPower - order + 1) / order);
      series += term;
    }
    return base_ + (height - base_) * series;
  }

 private:
  static constexpr double kPower = 0.81;

  bool moves_;
  double base_;
};

// Sums (reach + x) 2^(level - decay (gap + x)^2) over halo masses, at each of a table's knots x.
class CrossingSum {
 public:
  CrossingSum(const Knots& depths, double growth) {
    for (size_t knot = 0; knot < depths.size(); ++knot) {
      depths_[knot] = static_cast<float>(depths[knot] / growth);
    }
  }

  void Add(float level, float decay, float gap, float reach) {
    for (int knot = 0; knot < kPadded; ++knot) {
      const float distance = gap + depths_[knot];
      sums_[knot] += (reach + depths_[knot]) * Exp2(level - decay * distance * distance);
    }
  }

  double operator[](int knot) const { return sums_[knot]; }

 private:
  static constexpr int kPadded = (ConditionalTable::kKnots + 3) / 4 * 4;

  std::array<float, kPadded> depths_ = {};
  std::array<float, kPadded> sums_ = {};
};

}  // namespace

Abundance::Abundance(const Cosmology& cosmology, const SourceParameters& sources,
                     Threshold threshold)
    : cosmology_(cosmology),
      sources_(sources),
      threshold_(threshold),
      log_f_star10_(std::log(sources.f_star10)),
      log_f_esc10_(std::log(sources.f_esc10)),
      log_photons_(std::log(sources.photons_per_baryon)) {
  if (sources.threshold_is_mass) halos_ = HalosAbove(MinimumMass(0));
}

double Abundance::MinimumMass(double redshift) const {
  double mass = sources_.turnover_mass;
  if (!sources_.threshold_is_mass) {
    const double kelvin = threshold_ == Threshold::kXRay ? sources_.x_ray_virial_temperature
                                                         : sources_.ionising_virial_temperature;
    // The gas is neutral below 1e4 K. The margin keeps 10^4 itself from rounding to that side.
    mass = VirialMass(cosmology_, redshift, kelvin, kelvin < 9999.99 ? 1.22 : 0.6);
  }
  return sources_.model == SourceModel::kConstantEfficiency ? mass : mass / 50;
}

double Abundance::LogWeight(Weight weight, double mass) const {
  if (sources_.model == SourceModel::kConstantEfficiency) {
    return weight == Weight::kStars ? log_f_star10_ : std::log(sources_.efficiency);
  }
  const double log_mass = std::log(mass / kPivotMass);
  const double stars =
      std::min(0.0, log_f_star10_ + sources_.alpha_star * log_mass) - sources_.turnover_mass / mass;
  if (weight == Weight::kStars) return stars;
  return stars + log_photons_ + std::min(0.0, log_f_esc10_ + sources_.alpha_esc * log_mass);
}

// The weights have a kink where either fraction reaches 1.
std::vector<double> Abundance::PanelEdges(double least_mass, double greatest_mass) const {
  std::vector<double> edges = {least_mass, greatest_mass};
  for (const double mass : {kPivotMass * std::exp(-log_f_star10_ / sources_.alpha_star),
                            kPivotMass * std::exp(-log_f_esc10_ / sources_.alpha_esc),
                            kTurnoverRegion * sources_.turnover_mass}) {
    if (mass > least_mass && mass < greatest_mass) edges.push_back(mass);
  }
  std::ranges::sort(edges);
  return edges;
}

std::vector<Abundance::Halo> Abundance::HalosAbove(double least_mass) const {
  std::vector<Halo> halos;
  const std::vector<double> edges = PanelEdges(least_mass, std::max(least_mass, kGreatestHalo));
  for (size_t i = 1; i < edges.size(); ++i) {
    ForEachGaussNode(std::log(edges[i - 1]), std::log(edges[i]), 2, [&](double x, double share) {
      const double mass = std::exp(x);
      halos.push_back({HaloScale::Of(cosmology_, mass),
                       {share * std::exp(LogWeight(Weight::kIonising, mass)),
                        share * std::exp(LogWeight(Weight::kStars, mass))}});
    });
  }
  return halos;
}

double Abundance::Mean(Weight weight, double redshift) const {
  const MassFraction fraction(cosmology_, sources_.mass_function, redshift);
  const auto integrate = [&](const std::vector<Halo>& halos) {
    double sum = 0;
    for (const Halo& halo : halos) {
      sum += halo.weights[static_cast<size_t>(weight)] * fraction(halo.scale);
    }
    return sum;
  };
  return sources_.threshold_is_mass ? integrate(halos_)
                                    : integrate(HalosAbove(MinimumMass(redshift)));
}

// The variable is v = ln(region_mass / mass - 1). It is -ln M for light halos, and also resolves
// the peak just under the region's own mass that appears near the barrier.
ConditionalTable Abundance::IntegrateOverMass(Weight weight, double redshift,
                                              double region_mass) const {
  const double least_mass = MinimumMass(redshift);
  if (!(region_mass > least_mass)) return {};
  const double growth = cosmology_.Growth(redshift);
  const double region_variance = cosmology_.Variance(region_mass);
  const Barrier barrier(sources_.mass_function, growth);
  const double highest = kCollapsed * barrier.At(region_variance);
  const double least_gap = barrier.At(region_variance) - highest;
  const Knots depths = ConditionalTable::Depths(growth * highest);

  // The first crossings of Bond et al. 1991, or the fit of Delos 2024.
  const bool delos = sources_.mass_function == MassFunction::kDelos;
  const double amplitude =
      delos ? kDelosAmplitude / 2 : std::numbers::inv_sqrtpi / std::numbers::sqrt2;
  const double decay = std::numbers::log2e * (delos ? kDelosDecay : 0.5);
  CrossingSum sum(depths, growth);
  const auto add = [&](double v, double share) {
    const double ratio = std::exp(v);
    const double mass = region_mass / (1 + ratio);
    const double variance = cosmology_.Variance(mass);
    const double excess = variance - region_variance;
    if (!(excess > 0)) return;
    const double steps = -cosmology_.VarianceSlope(mass) * mass * share * ratio / (1 + ratio);
    const double spread = delos ? std::pow(excess, kDelosPower / 2) : std::sqrt(excess);
    const double height = barrier.At(variance);
    sum.Add(static_cast<float>(std::log2(amplitude * steps / (excess * spread)) +
                               std::numbers::log2e * LogWeight(weight, mass)),
            static_cast<float>(decay / excess), static_cast<float>(height - highest),
            static_cast<float>(barrier.Extrapolate(height, excess / variance) - highest));
  };

  // Nearer to the region's mass than this, no walk has had the variance to cover the least gap.
  const double slope = -cosmology_.VarianceSlope(region_mass) * region_mass;
  const double nearest = std::clamp(least_gap * least_gap / (30 * slope), 1e-8, 1.0);
  const std::vector<double> edges = PanelEdges(least_mass, region_mass);
  const auto v_of = [&](double mass) {
    return std::log(std::max(region_mass / mass - 1, nearest));
  };
  for (size_t i = 1; i < edges.size(); ++i) {
    const bool narrow = edges[i] <= kTurnoverRegion * sources_.turnover_mass;
    ForEachGaussNode(v_of(edges[i]), v_of(edges[i - 1]), narrow ? 1.6 : 2.5, add);
  }

  Knots values;
  for (int knot = 0; knot < ConditionalTable::kKnots; ++knot) {
    values[knot] = sum[knot];
    if (delos) values[knot] *= std::pow(least_gap + depths[knot] / growth, kDelosPower - 1);
  }
  return ConditionalTable::Fit(growth * highest, values, std::exp(LogWeight(weight, region_mass)));
}

double Abundance::Steepness(double redshift, double radius) const {
  const double excess = cosmology_.Variance(MinimumMass(redshift)) -
                        cosmology_.Variance(cosmology_.MassOfRadius(radius));
  return excess > 0 ? 1 / (cosmology_.Growth(redshift) * std::sqrt(2 * excess)) : 0;
}

ConditionalTable Abundance::Conditional(Weight weight, double redshift, double radius) const {
  if (sources_.model == SourceModel::kEulerianIntegral) {
    return IntegrateOverMass(weight, redshift, cosmology_.MassOfRadius(radius));
  }
  const double steepness = Steepness(redshift, radius);
  if (steepness == 0) return {};
  const double scale = std::exp(LogWeight(weight, kPivotMass));
  Knots values = ConditionalTable::Depths(kCriticalOverdensity);
  for (double& value : values) value = scale * std::erfc(steepness * value);
  return ConditionalTable::Fit(kCriticalOverdensity, values, scale);
}

ConditionalTable Abundance::ConditionalRate(Weight weight, double redshift, double radius) const {
  const double steepness = Steepness(redshift, radius);
  if (steepness == 0) return {};
  const double scale = std::exp(LogWeight(weight, kPivotMass)) * 2 * std::numbers::inv_sqrtpi *
                       -cosmology_.GrowthSlope(redshift) / cosmology_.Growth(redshift);
  Knots values = ConditionalTable::Depths(kCriticalOverdensity);
  values[0] = values[1] / 4;  // The rate is 0 at the barrier, which has no logarithm.
  for (double& value : values) {
    const double y = steepness * value;
    value = scale * y * std::exp(-y * y);
  }
  return ConditionalTable::Fit(kCriticalOverdensity, values, 0);
}

}  // namespace hearth::reion
