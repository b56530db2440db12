#ifndef KERNELS_REION_SHELLS_H_
#define KERNELS_REION_SHELLS_H_

// The concentric shells from which a cell is lit, each seen as it was when its light left. Host
// code.

#include <vector>

#include "kernels/reion/abundance.h"
#include "kernels/reion/cosmology.h"
#include "kernels/reion/gas.h"
#include "kernels/reion/parameters.h"
#include "kernels/reion/xrays.h"

namespace hearth::reion {

struct Shell {
  double radius = 0;    // The outer one, in Mpc.
  double redshift = 0;  // Halfway through.
  double depth = 0;     // In redshift.

  // What the cell would get in this step if every baryon in the shell became a star while the light
  // crossed it. The units are those of Light.
  Deposits x_rays;
  double continuum = 0;
  double injected = 0;

  // The light when only the fraction `stars` does so.
  ShellLight LightOf(double stars) const;
};

// Immutable. `cosmology` must outlive it.
class Shells {
 public:
  // `radii` rise.
  Shells(const Cosmology& cosmology, const Astrophysics& astrophysics, std::vector<double> radii);

  const Abundance& abundance() const { return abundance_; }

  // For the step from `previous_redshift` down to `redshift`. The gas between the bubbles has the
  // mean `ionised_fraction`. X-rays cross the bubbles freely, unless `ignore_bubbles`.
  std::vector<Shell> At(double redshift, double previous_redshift, double ionised_fraction,
                        bool ignore_bubbles) const;

  // The fraction of the baryons that become stars while the light crosses `shell`, over the whole
  // universe.
  double MeanStars(const Shell& shell) const;

  // What the same step does to the gas, besides bringing light.
  GasStep StepOfGas(double redshift, double previous_redshift) const;

 private:
  void AddXRays(double redshift, double seconds, const std::vector<double>& cutoffs,
                std::vector<Shell>& shells) const;
  void AddStarlight(double redshift, std::vector<Shell>& shells) const;

  const Cosmology& cosmology_;
  Astrophysics astrophysics_;
  std::vector<double> radii_;
  Abundance abundance_;
  XRays x_rays_;
};

}  // namespace hearth::reion

#endif  // KERNELS_REION_SHELLS_H_
