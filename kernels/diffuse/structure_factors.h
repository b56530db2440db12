#ifndef KERNELS_DIFFUSE_STRUCTURE_FACTORS_H_
#define KERNELS_DIFFUSE_STRUCTURE_FACTORS_H_

// F(h) = the sum over operators (R, t) and atoms of q f T exp(2 pi i h . (R x + t)), where q is the
// occupancy, and the form factor f and the weight T of B or U are taken at R^T h.
//
//   reflections = MakeReflections(stream, crystal, indices);
//   plan = MakePlan(stream, reflections, scatterers, settings);
//   ComputeStructureFactors(stream, reflections, plan, frame, f);  // For each frame.

#include <cstdint>
#include <memory>

#include "absl/status/statusor.h"
#include "kernels/device/fft.h"
#include "kernels/device/stream.h"
#include "kernels/diffuse/direct_sum.h"
#include "kernels/diffuse/frame.h"
#include "kernels/diffuse/reflections.h"
#include "kernels/diffuse/scatterers.h"
#include "kernels/diffuse/settings.h"

namespace hearth::diffuse {

struct ElementPlan;
struct GaussianPlan;

// All that is the same in every frame. Immutable, so jobs may share it.
struct Plan {
  Path path = Path::kDirect;  // Never kAuto.
  GridShape grid;             // The finest. Zeros for the direct sum.
  double rate = 0;            // Of that grid.
  int32_t element_grids = 0;
  int32_t gaussian_grids = 0;
  int64_t atoms = 0;
  int64_t gaussian_atoms = 0;  // Those on the grids of Gaussians.
  double f000 = 0;
  double cost = 0;  // Of a frame, by the formula: nanoseconds on one core.

  DirectPlan direct;  // On every path, so that a job can measure its error.
  std::shared_ptr<const ElementPlan> elements;
  std::shared_ptr<const GaussianPlan> gaussians;

  int64_t bytes() const;
};

// Fails with INVALID_ARGUMENT if there are no atoms, a number is not finite, a setting is out of
// range, or the atoms do not suit the path that was asked for.
absl::StatusOr<Plan> MakePlan(Stream& stream, const Reflections& reflections,
                              const Scatterers& scatterers, const Settings& settings);

// Sets one F for each reflection, which must be those that the plan was made for. Nothing crosses
// between host and device. Errors are left in the stream.
void ComputeStructureFactors(Stream& stream, const Reflections& reflections, const Plan& plan,
                             const Frame& frame, DeviceSpan<Complex> f);

struct Footprint {
  GridShape grid;           // The finest that the settings may lead to.
  int64_t reflections = 0;  // About as many as an asymmetric unit has, if `crystal` has the group.
  int64_t resident_bytes = 0;  // Reflections and Plan.
  int64_t scratch_bytes = 0;   // ComputeStructureFactors, without `f`.
};

// Sizes a job at once, with no device and no list. Fails with INVALID_ARGUMENT, giving the numbers,
// if the cell, d_min or a setting is out of range, or the grid is beyond any device.
absl::StatusOr<Footprint> EstimateFootprint(DeviceKind kind, const Crystal& crystal, double d_min,
                                            int64_t atoms, const Settings& settings);

}  // namespace hearth::diffuse

#endif  // KERNELS_DIFFUSE_STRUCTURE_FACTORS_H_
