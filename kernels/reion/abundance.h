#ifndef KERNELS_REION_ABUNDANCE_H_
#define KERNELS_REION_ABUNDANCE_H_

// How much of the matter lies in halos that shine: U, over the whole universe, and C, in a region
// of known size and overdensity. Both are integrals of a weight over the halos' mass fraction.

#include <array>
#include <cstdint>
#include <vector>

#include "kernels/reion/conditional.h"
#include "kernels/reion/cosmology.h"
#include "kernels/reion/mass_function.h"
#include "kernels/reion/parameters.h"

namespace hearth::reion {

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
  // A node of the rule for U.
  struct Halo {
    HaloScale scale;
    std::array<double, 2> weights;  // By Weight, times the node's share of ln M.
  };

  double LogWeight(Weight weight, double mass) const;
  std::vector<double> PanelEdges(double least_mass, double greatest_mass) const;
  std::vector<Halo> HalosAbove(double least_mass) const;
  ConditionalTable IntegrateOverMass(Weight weight, double redshift, double region_mass) const;

  // k in C = weight erfc(k (delta_c - delta)), or 0 if the region is too light to hold a source.
  double Steepness(double redshift, double radius) const;

  const Cosmology& cosmology_;
  SourceParameters sources_;
  Threshold threshold_;
  double log_f_star10_;
  double log_f_esc10_;
  double log_photons_;
  std::vector<Halo> halos_;  // Empty if the least mass depends on redshift.
};

}  // namespace hearth::reion

#endif  // KERNELS_REION_ABUNDANCE_H_
