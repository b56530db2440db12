#ifndef KERNELS_REION_EVOLUTION_H_
#define KERNELS_REION_EVOLUTION_H_

// One redshift of a box: heating, ionisation, recombinations and the brightness temperature.

#include <cstdint>
#include <memory>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "kernels/device/stream.h"
#include "kernels/reion/cosmology.h"
#include "kernels/reion/heating.h"
#include "kernels/reion/parameters.h"
#include "kernels/reion/perturb.h"
#include "kernels/reion/windows.h"

namespace hearth::reion {

// The radii at which bubbles are sought, in Mpc, rising. There is at least one.
std::vector<double> BubbleRadii(const Box& box, const BubbleParameters& bubbles);

// Box means of a Snapshot's fields. One whose field is empty is 0.
struct SnapshotMeans {
  double neutral_fraction = 0;
  double reionisation_redshift = 0;
  double kinetic_temperature = 0;
  double ionisation_rate = 0;
  double mean_free_path = 0;
  double recombinations = 0;
  double brightness_temperature = 0;
  double optical_depth = 0;
  double spin_temperature = 0;
  double neutral_temperature = 0;  // thermal.kinetic_temperature
  double ionised_fraction = 0;     // thermal.ionised_fraction
};

// Fields have box.cells() values, unless they say otherwise. The names in comments are 21cmFAST's.
struct Snapshot {
  double redshift = 0;
  ThermalState thermal;  // Empty without heating.

  Buffer<float> neutral_fraction;
  Buffer<float> reionisation_redshift;  // z_reion, or -1 where the cell is not ionised.
  Buffer<float> kinetic_temperature;    // Of neutral and ionised gas together, in K.
  Buffer<float> ionisation_rate;        // ionisation_rate_G12. 0 without recombinations.
  Buffer<float> mean_free_path;         // In Mpc. 0 without recombinations.
  Buffer<float> collapsed_fraction;     // unnormalised_nion
  // cumulative_recombinations, per baryon. One value if homogeneous, and empty with none.
  Buffer<float> recombinations;

  Buffer<float> brightness_temperature;  // In mK, with no velocity effects.
  Buffer<float> optical_depth;           // tau_21. Empty without heating.

  SnapshotMeans means;

  int64_t bytes() const;
};

// It keeps references to its constructor's arguments, but for `box` and `astrophysics`, and a
// failure to construct it fails the stream.
class Evolution {
 public:
  // `bubbles` holds the filter of `astrophysics.bubbles` at BubbleRadii. `shells` is as for
  // Heating, and may be null without heating.
  Evolution(Stream& stream, const Cosmology& cosmology, const Box& box,
            const Astrophysics& astrophysics, const Windows& bubbles, const Windows* shells);
  ~Evolution();

  // An upper bound on Snapshot::bytes().
  static int64_t SnapshotBytes(const Box& box, const Astrophysics& astrophysics);

  // The most device memory that an Evolution and one Step hold. It counts the result, but not
  // `previous`, the perturbed field or the windows.
  static int64_t PeakBytes(const Box& box, const Astrophysics& astrophysics);

  // The box at matter.redshift. `previous` is the node above it, or null for the first node and
  // for a model that does not evolve. It is left as it is, so a step need not be carried forward.
  // `progress` gets the fraction done. Waits for the stream. Fails with OUT_OF_RANGE, naming the
  // field, if the parameters drive one to a value that is not finite.
  absl::StatusOr<Snapshot> Step(const PerturbedField& matter, const Snapshot* previous,
                                absl::FunctionRef<void(double)> progress);

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace hearth::reion

#endif  // KERNELS_REION_EVOLUTION_H_
