#ifndef KERNELS_REION_ABUNDANCE_H_
#define KERNELS_REION_ABUNDANCE_H_

// How much of the matter lies in halos that shine: U, over the whole universe, and C, in a region
// of known size and overdensity. Both are integrals of a weight over the halos' mass fraction.

#include <cstdint>
#include <vector>

#include "kernels/reion/conditional.h"
#include "kernels/reion/cosmology.h"
#include "kernels/reion/parameters.h"

namespace hearth::reion {

// dn/dln M in 1/Mpc^3.
double HaloDensity(const Cosmology& cosmology, MassFunction function, double redshift, double mass);

// The mass of a halo whose virial temperature is `kelvin` (Barkana & Loeb 2001).
double VirialMass(const Cosmology& cosmology, double redshift, double kelvin,
                  double molecular_weight);

// Park et al. 2019. With a constant efficiency they are HII_EFF_FACTOR and F_STAR10.
enum class Weight : uint8_t {
  kIonising,  // Ionising photons that escape, per baryon.
  kStars,     // The fraction of the baryons in stars.
};

// Which virial temperature sets the least mass, where M_MIN_in_Mass is false. Heating takes kXRay
// for both weights.
enum class Threshold : uint8_t { kIonising, kXRay };

// Immutable, and on the host. Every call takes microseconds. `cosmology` must outlive it.
class Abundance {
 public:
  Abundance(const Cosmology& cosmology, const SourceParameters& sources, Threshold threshold);

  double MinimumMass(double redshift) const;

  // U.
  double Mean(Weight weight, double redshift) const;

  // C, for a sphere of `radius` Mpc. It is 0 if the sphere holds no more than the least mass.
  ConditionalTable Conditional(Weight weight, double redshift, double radius) const;

  // |dC/dz| at a fixed overdensity and least mass. Only for a constant efficiency.
  ConditionalTable ConditionalRate(Weight weight, double redshift, double radius) const;

 private:
  const Cosmology& cosmology_;
  SourceParameters sources_;
  Threshold threshold_;
};

}  // namespace hearth::reion

#endif  // KERNELS_REION_ABUNDANCE_H_
