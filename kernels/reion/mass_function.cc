#include "kernels/reion/mass_function.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "kernels/reion/constants.h"

namespace hearth::reion {
namespace {

constexpr double kRootOfTwoOverPi = std::numbers::sqrt2 * std::numbers::inv_sqrtpi;

// Reed et al. 2007, MNRAS 374, 2, equation 12.
double Reed(double sigma, double slope) {
  constexpr double kC = 1.08;
  constexpr double kA = 0.764 / kC;
  const double nu = kCriticalOverdensity / sigma;
  const double rarity = -std::log(sigma);
  const double bumps = 0.6 * std::exp(-Square((rarity - 0.4) / 0.6) / 2) +
                       0.4 * std::exp(-Square((rarity - 0.75) / 0.2) / 2);
  const double effective_index = 6 * slope - 3;
  return 0.3222 * kRootOfTwoOverPi * std::sqrt(kA) * (1 + std::pow(kA * nu * nu, -0.3) + bumps) *
         nu *
         std::exp(-kC * kA * nu * nu / 2 - 0.03 * std::pow(nu, 0.6) / Square(effective_index + 3));
}

}  // namespace

HaloScale HaloScale::Of(const Cosmology& cosmology, double mass) {
  const double variance = cosmology.Variance(mass);
  return {std::sqrt(variance), -mass * cosmology.VarianceSlope(mass) / (2 * variance)};
}

MassFraction::MassFraction(const Cosmology& cosmology, MassFunction function, double redshift)
    : function_(function), growth_(cosmology.Growth(redshift)) {
  // Watson et al. 2013, MNRAS 433, 1230, equations 12 to 15.
  if (function == MassFunction::kWatson) fit_ = {0.282, 1.406, 2.163, 1.21};
  if (function == MassFunction::kWatsonZ) {
    const double omega = cosmology.OmegaMatter(redshift);
    fit_ = {.amplitude = omega * (0.990 * std::pow(1 + redshift, -3.216) + 0.074),
            .pivot = omega * (3.136 * std::pow(1 + redshift, -3.599) + 2.344),
            .power = omega * (5.907 * std::pow(1 + redshift, -3.058) + 2.349),
            .decay = 1.318};
  }
  // Yung et al. 2024, MNRAS 530, 4868. The fit ends at z = 19, and its pivot turns negative at 22.
  if (function == MassFunction::kYung24) {
    const double z = std::min(redshift, 19.0);
    fit_ = {.amplitude = 0.13765772 + z * (-0.01003821 + z * 0.00102964),
            .pivot = 4.86693806 + z * (0.09212356 - z * 0.01426283),
            .power = 1.06641384 + z * (0.02475576 - z * 0.00283342),
            .decay = 1.19837952 + z * (-0.00142967 - z * 0.00033074)};
  }
}

double MassFraction::operator()(const HaloScale& scale) const {
  return scale.slope * Multiplicity(scale);
}

double MassFraction::Multiplicity(const HaloScale& scale) const {
  const double sigma = growth_ * scale.sigma;
  switch (function_) {
    case MassFunction::kPs: {
      const double nu = kCriticalOverdensity / sigma;
      return kRootOfTwoOverPi * nu * std::exp(-nu * nu / 2);
    }
    // Sheth & Tormen 1999, with the parameters of Jenkins et al. 2001.
    case MassFunction::kSt: {
      const double nu = std::sqrt(kShethTormenA) * kCriticalOverdensity / sigma;
      return 0.353 * kRootOfTwoOverPi * (1 + std::pow(nu, -0.35)) * nu * std::exp(-nu * nu / 2);
    }
    // Delos 2024, arXiv:2311.17986.
    case MassFunction::kDelos: {
      const double nu = kDelosBarrier / sigma;
      return kDelosAmplitude * std::pow(nu, kDelosPower) * std::exp(-kDelosDecay * nu * nu);
    }
    case MassFunction::kReed07:
      return Reed(sigma, scale.slope);
    case MassFunction::kWatson:
    case MassFunction::kWatsonZ:
    case MassFunction::kYung24:
      break;
  }
  return fit_.amplitude * (std::pow(fit_.pivot / sigma, fit_.power) + 1) *
         std::exp(-fit_.decay / (sigma * sigma));
}

double HaloDensity(const Cosmology& cosmology, MassFunction function, double redshift,
                   double mass) {
  const MassFraction fraction(cosmology, function, redshift);
  return cosmology.matter_density() / mass * fraction(HaloScale::Of(cosmology, mass));
}

double VirialMass(const Cosmology& cosmology, double redshift, double kelvin,
                  double molecular_weight) {
  // Bryan & Norman 1998.
  const double omega = cosmology.OmegaMatter(redshift);
  const double contrast = 18 * Square(std::numbers::pi) + 82 * (omega - 1) - 39 * Square(omega - 1);
  const CosmologyParameters& parameters = cosmology.parameters();
  return 7030.97 / parameters.h * std::sqrt(omega / (parameters.omega_m * contrast)) *
         std::pow(kelvin / (molecular_weight * (1 + redshift)), 1.5);
}

}  // namespace hearth::reion
