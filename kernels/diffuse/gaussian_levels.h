#ifndef KERNELS_DIFFUSE_GAUSSIAN_LEVELS_H_
#define KERNELS_DIFFUSE_GAUSSIAN_LEVELS_H_

// Chooses the grids that Gaussians go on. It runs on the host, and does not depend on the device.

#include <cstdint>
#include <span>
#include <vector>

#include "kernels/diffuse/gaussian_terms.h"
#include "kernels/diffuse/settings.h"
#include "kernels/diffuse/spectrum.h"

namespace hearth::diffuse {

// A grid for the atoms in one range of B.
struct Level {
  GridShape grid;
  double d_min = 0;    // Its atoms scatter too little beyond this to matter.
  double blur = 0;     // Added to every B, in Å^2. It is negative for wide atoms.
  double cut = 0;      // A term ends where its weight times its exponential factor falls to this.
  int32_t passes = 1;  // Each spreads and transforms a share of the atoms.
  double cost = 0;
};

struct LevelledAtom {
  int32_t index = 0;  // Into Scatterers::atoms.
  int32_t level = 0;
  // The widest term ends where x^T covariance^-1 x reaches this. The others end inside it.
  double squared_cut = 0;
};

struct Levels {
  double rate = 0;
  double cost = 0;
  double mean_weight = 1;                        // Of |occupancy f(0)|.
  std::vector<std::vector<GaussianTerm>> kinds;  // For each form factor that is in use.
  std::vector<Level> levels;                     // Sharpest first.
  std::vector<LevelledAtom> atoms;               // Without those that add nothing.
};

// The rates that ChooseLevels considers, rising.
std::vector<double> CandidateRates(const Sphere& sphere, const Settings& settings);

Levels ChooseLevels(const Sphere& sphere, const Scatterers& scatterers,
                    std::span<const int32_t> members, const Settings& settings);

}  // namespace hearth::diffuse

#endif  // KERNELS_DIFFUSE_GAUSSIAN_LEVELS_H_
