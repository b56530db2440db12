#ifndef KERNELS_REION_MASS_FUNCTION_H_
#define KERNELS_REION_MASS_FUNCTION_H_

#include "kernels/reion/cosmology.h"
#include "kernels/reion/parameters.h"

namespace hearth::reion {

// The linear field on the scale of a halo, today.
struct HaloScale {
  static HaloScale Of(const Cosmology& cosmology, double mass);

  double sigma = 0;
  double slope = 0;  // |d ln sigma / d ln M|
};

// Constants that a mass function shares with its conditional form.
inline constexpr double kShethTormenA = 0.73;
inline constexpr double kDelosBarrier = 1.5;
inline constexpr double kDelosAmplitude = 0.519;
inline constexpr double kDelosPower = 0.582;
inline constexpr double kDelosDecay = 0.469;

// A halo mass function at one redshift.
class MassFraction {
 public:
  MassFraction(const Cosmology& cosmology, MassFunction function, double redshift);

  // The fraction of all matter that is in halos of this scale, per unit of ln M.
  double operator()(const HaloScale& scale) const;

 private:
  // amplitude ((pivot / sigma)^power + 1) exp(-decay / sigma^2), the form of three of the fits.
  struct Fit {
    double amplitude = 0;
    double pivot = 0;
    double power = 0;
    double decay = 0;
  };

  double Multiplicity(const HaloScale& scale) const;

  MassFunction function_;
  double growth_;
  Fit fit_;
};

// dn/dln M in 1/Mpc^3.
double HaloDensity(const Cosmology& cosmology, MassFunction function, double redshift, double mass);

// The mass of a halo whose virial temperature is `kelvin` (Barkana & Loeb 2001).
double VirialMass(const Cosmology& cosmology, double redshift, double kelvin,
                  double molecular_weight);

}  // namespace hearth::reion

#endif  // KERNELS_REION_MASS_FUNCTION_H_
