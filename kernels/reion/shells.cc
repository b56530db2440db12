#include "kernels/reion/shells.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <utility>

namespace hearth::reion {
namespace {

// The Wouthuysen-Field coupling at z = 0 for a photon per cm^2, s, Hz and sr (Hirata 2006, MNRAS
// 367, 259).
constexpr double kCouplingPerFlux = 1.805526e11;

// In solar masses per comoving cm^3.
double BaryonsPerCubicCm(const Cosmology& cosmology) {
  return cosmology.baryon_density() / (kMegaparsec * kMegaparsec * kMegaparsec);
}

// In units of Lyman-alpha's frequency.
double LymanLine(int n) { return 4.0 / 3 * (1 - 1.0 / (n * n)); }

// The Lyman-alpha photons, per ionising photon and unit frequency, from starlight that reaches line
// n after being redshifted by the factor `stretch`. None get past line n + 1.
double Cascade(int n, double stretch) {
  const LymanBand& band = Tables().bands[n - 2];
  const double low = LymanLine(n);
  const double high = LymanLine(n + 1);
  if (low * stretch >= high) return 0;
  const double power = band.slope + 1.0;
  return band.recycled * band.photons * power * std::pow(stretch, power - 1) /
         (low * (std::pow(high / low, power) - 1));
}

}  // namespace

ShellLight Shell::LightOf(double stars) const {
  // Subnormal numbers are slow, and far too small to matter.
  const auto scaled = [stars](double value) {
    return stars * value < 1e-30 ? 0.0f : static_cast<float>(stars * value);
  };
  ShellLight light = {.continuum = scaled(continuum), .injected = scaled(injected)};
  for (int knot = 0; knot < kIonisationKnots; ++knot) {
    const Deposit& deposit = x_rays[knot];
    light.x_rays[knot] = {scaled(deposit.heat), scaled(deposit.ionisations),
                          scaled(deposit.lyman_alpha_photons)};
  }
  return light;
}

Shells::Shells(const Cosmology& cosmology, const Astrophysics& astrophysics,
               std::vector<double> radii)
    : cosmology_(cosmology),
      astrophysics_(astrophysics),
      radii_(std::move(radii)),
      abundance_(cosmology, astrophysics.sources, Threshold::kXRay),
      x_rays_(cosmology, astrophysics.heating) {}

std::vector<Shell> Shells::At(double redshift, double previous_redshift, double ionised_fraction,
                              bool ignore_bubbles) const {
  const auto waypoint = [&](double z) {
    const double photons = ignore_bubbles ? 0 : abundance_.Mean(Weight::kIonising, z);
    return Waypoint{z, photons / std::max(1 - ionised_fraction, 1e-7)};
  };
  std::vector<Shell> shells;
  std::vector<Waypoint> ray = {waypoint(redshift)};
  double edge = redshift;
  double inner = 0;
  for (const double radius : radii_) {
    // A forward Euler step, as 21cmFAST takes.
    const double depth = (radius - inner) * kMegaparsec /
                         (kLightSpeed * (1 + edge) * cosmology_.TimePerRedshift(edge));
    shells.push_back({.radius = radius, .redshift = edge + depth / 2, .depth = depth});
    ray.push_back(waypoint(edge + depth / 2));
    edge += depth;
    inner = radius;
  }
  const double seconds = (previous_redshift - redshift) * cosmology_.TimePerRedshift(redshift);
  AddXRays(redshift, seconds, x_rays_.Cutoffs(ray, ionised_fraction), shells);
  AddStarlight(redshift, shells);
  return shells;
}

double Shells::MeanStars(const Shell& shell) const {
  const double z = shell.redshift;
  if (astrophysics_.sources.model == SourceModel::kConstantEfficiency) {
    return std::max(0.0, abundance_.Mean(Weight::kStars, z - shell.depth / 2) -
                             abundance_.Mean(Weight::kStars, z + shell.depth / 2));
  }
  const double hubble_times = shell.depth * cosmology_.TimePerRedshift(z) * cosmology_.Hubble(z);
  return abundance_.Mean(Weight::kStars, z) * hubble_times / astrophysics_.sources.t_star;
}

void Shells::AddXRays(double redshift, double seconds, const std::vector<double>& cutoffs,
                      std::vector<Shell>& shells) const {
  const HeatingParameters& heating = astrophysics_.heating;
  const double expansion = 1 + redshift;
  const double cube = expansion * expansion * expansion;
  const double kelvin_per_erg = heating.x_ray_heating ? 2 / (3 * kBoltzmann) : 0;
  const double coupling_per_rate =
      kCouplingPerFlux / expansion * cosmology_.baryon_number_density() * cube * kLightSpeed /
      (4 * std::numbers::pi * kLymanAlphaFrequency * cosmology_.Hubble(redshift));
  for (size_t j = 0; j < shells.size(); ++j) {
    const double rate = x_rays_.normalisation() * BaryonsPerCubicCm(cosmology_) * cube *
                        std::pow(expansion / (1 + shells[j].redshift), heating.spectral_index);
    shells[j].x_rays = x_rays_.Above(cutoffs[j]);
    for (Deposit& deposit : shells[j].x_rays) {
      deposit.heat *= rate * seconds * kelvin_per_erg;
      deposit.ionisations *= rate * seconds;
      deposit.lyman_alpha_photons *= rate * coupling_per_rate;
    }
  }
}

// Barkana & Loeb 2005, ApJ 626, 1.
void Shells::AddStarlight(double redshift, std::vector<Shell>& shells) const {
  const double expansion = 1 + redshift;
  const double baryons = BaryonsPerCubicCm(cosmology_) * kSolarMass / kProtonMass *
                         (1 - 0.75 * cosmology_.parameters().helium_fraction);
  const double coupling = kCouplingPerFlux * expansion * kLightSpeed / (4 * std::numbers::pi) *
                          baryons * astrophysics_.sources.photons_per_baryon / kLymanAlphaFrequency;
  const double horizon = expansion * LymanLine(3) / LymanLine(2) - 1;
  const int lines = static_cast<int>(Tables().bands.size());
  double continuum = 0;
  double injected = 0;
  for (size_t j = 0; j < shells.size(); ++j) {
    Shell& shell = shells[j];
    const double stretch = (1 + shell.redshift) / expansion;
    if (shell.redshift < horizon) {
      continuum = Cascade(2, stretch);
      injected = 0;
      for (int n = 3; n < 2 + lines; ++n) injected += Cascade(n, stretch);
    } else {
      // The first shell past the horizon gets its share of the one before.
      const double inner = j < 2 ? horizon : shells[j - 1].redshift;
      const double share = inner < horizon ? (horizon - inner) / (shell.redshift - inner) : 0;
      continuum *= share;
      injected *= share;
    }
    shell.continuum = coupling * (1 + shell.redshift) * continuum;
    shell.injected = coupling * (1 + shell.redshift) * injected;
  }
}

GasStep Shells::StepOfGas(double redshift, double previous_redshift) const {
  const HeatingParameters& heating = astrophysics_.heating;
  const double fall = previous_redshift - redshift;
  const double expansion = 1 + redshift;
  const double cube = expansion * expansion * expansion;
  const double hubble = cosmology_.Hubble(redshift);
  const double cmb = kCmbTemperature * expansion;
  const double hydrogen = cosmology_.hydrogen_number_density() * cube;
  const double baryons = cosmology_.baryon_number_density() * cube;
  const double seconds = fall * cosmology_.TimePerRedshift(redshift);
  const double kelvin_per_erg = 2 / (3 * kBoltzmann);
  const double collisions = kHyperfineTemperature / (cmb * kEinsteinA10);
  // Meiksin 2021, RNAAS 5, 126.
  const double recoil = 0.75 * cmb / kHyperfineTemperature * kEinsteinA10 *
                        cosmology_.hydrogen_number_fraction() * kPlanck * kPlanck /
                        (kWavelength21 * kWavelength21 * kProtonMass);
  const double scatterings =
      4 * std::numbers::pi * kLymanAlphaFrequency / (kLightSpeed * baryons * kCouplingPerFlux);
  const auto single = [](double value) { return static_cast<float>(value); };
  return {
      .cmb_temperature = single(cmb),
      .expansion_cooling = single(2 * fall / expansion),
      .compression_heating =
          single(-2.0 / 3 * fall * cosmology_.GrowthSlope(redshift) / cosmology_.Growth(redshift)),
      .compton = single(1.51e-4 * kHubbleUnit * std::pow(cmb, 4) * fall / (hubble * expansion)),
      .helium_fraction = single(cosmology_.helium_number_fraction()),
      .cmb_heating =
          single(heating.cmb_heating ? kelvin_per_erg * recoil * fall / (hubble * expansion) : 0),
      .lyman_alpha_heating = single(kelvin_per_erg * scatterings * fall),
      .recombination = single(heating.clumping_factor * hydrogen * seconds),
      .gunn_peterson_depth = single(1.342881e-7 * hydrogen / hubble),
      .line_depth =
          single(3 * kPlanck * kEinsteinA10 * kLightSpeed * kWavelength21 * kWavelength21 *
                 hydrogen / (32 * std::numbers::pi * kBoltzmann * hubble)),
      .hydrogen_collisions = single(collisions * hydrogen),
      .electron_collisions = single(collisions * baryons),
  };
}

}  // namespace hearth::reion
