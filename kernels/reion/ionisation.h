#ifndef KERNELS_REION_IONISATION_H_
#define KERNELS_REION_IONISATION_H_

// Ionised bubbles by the excursion set: a cell is ionised if, on any scale, the sphere around it
// makes more photons than it needs (Mesinger, Furlanetto & Cen 2011, MNRAS 411, 955).
//
// With IONISE_ENTIRE_SPHERE, 21cmFAST's ionisation rate and mean free path depend on the order of
// the cells, and a cell that only another's sphere covers has no z_reion or temperature. Here each
// cell has the rate and path of its own largest sphere, and every ionised cell has the other two.

#include <cstdint>

#include "absl/functional/function_ref.h"
#include "kernels/reion/abundance.h"
#include "kernels/reion/evolution.h"

namespace hearth::reion {

struct PhotonBudget;

// The stages of Evolution::Step that follow heating. Errors are left in the stream. It keeps
// references to `stream`, `cosmology` and `windows`.
class Ionisation {
 public:
  Ionisation(Stream& stream, const Cosmology& cosmology, const Box& box,
             const Astrophysics& astrophysics, const Windows& windows);

  // Upper bounds on the device memory that it keeps, and on what a Step needs besides its result.
  static int64_t KeptBytes(const Box& box);
  static int64_t ScratchBytes(const Box& box, const Astrophysics& astrophysics);

  // Fills in `now`, which comes with its redshift and its thermal state, but for its means.
  void Step(DeviceSpan<const float> density, const Snapshot* previous, Snapshot& now,
            absl::FunctionRef<void(double)> progress);

 private:
  class Smoothed;

  DeviceSpan<const float> OrZeros(const Buffer<float>& field) const;
  PhotonBudget BudgetAt(double redshift) const;
  bool HoldsASource(int radius, double redshift) const;

  // A radius whose brightest cell has fewer photons than this can be skipped.
  float PhotonsWorthTesting(const Snapshot& now);

  // Sets the mean free path and the ionisation rate, which are 0 outside bubbles.
  void FindBubbles(DeviceSpan<const float> density, const Snapshot* previous, PhotonBudget photons,
                   Snapshot& now, absl::FunctionRef<void(double)> progress);
  void Settle(DeviceSpan<const float> density, const Snapshot* previous, PhotonBudget photons,
              Snapshot& now);
  void Recombine(DeviceSpan<const float> density, const Snapshot* previous, Snapshot& now);
  void Shine(DeviceSpan<const float> density, Snapshot& now);

  Stream& stream_;
  const Cosmology& cosmology_;
  const Box box_;
  const Astrophysics astrophysics_;
  const Windows& windows_;
  const Abundance abundance_;
  const Buffer<float> zeros_;
  Buffer<float> rates_;  // Of recombination.
};

// Returns a field that is above 0 in the cells that lie inside some cell's sphere, given each
// sphere's radius in Mpc, or 0 for none. No radius is above `largest`.
Buffer<float> CoverWithSpheres(Stream& stream, const Box& box, DeviceSpan<const float> radii,
                               double largest);

// The sum of a field's values, as one element.
Buffer<float> SumOf(Stream& stream, DeviceSpan<const float> field);

}  // namespace hearth::reion

#endif  // KERNELS_REION_IONISATION_H_
