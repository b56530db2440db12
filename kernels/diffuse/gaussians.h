#ifndef KERNELS_DIFFUSE_GAUSSIANS_H_
#define KERNELS_DIFFUSE_GAUSSIANS_H_

// The path for atoms that each have their own B or U: grids of Gaussians.

#include <cstdint>
#include <memory>
#include <span>

#include "kernels/device/fft.h"
#include "kernels/device/stream.h"
#include "kernels/diffuse/frame.h"
#include "kernels/diffuse/scatterers.h"
#include "kernels/diffuse/settings.h"
#include "kernels/diffuse/spectrum.h"

namespace hearth::diffuse {

struct GaussianPlan;

struct GaussianSummary {
  GridShape grid;  // The finest.
  double rate = 0;
  int32_t grids = 0;
  int64_t bytes = 0;  // That the plan holds on the device.
};

// `members` indexes scatterers.atoms, and is not empty. MakePlan has checked that the numbers are
// finite and the settings in range. Errors are left in the stream.
std::shared_ptr<const GaussianPlan> MakeGaussianPlan(Stream& stream, const Sphere& sphere,
                                                     const Scatterers& scatterers,
                                                     std::span<const int32_t> members,
                                                     const Settings& settings);

GaussianSummary Summarise(const GaussianPlan& plan);

// Adds the members to `spectrum`. `places` has an entry for each of scatterers.atoms.
void AddGaussians(Stream& stream, const GaussianPlan& plan, const SpectrumLayout& layout,
                  DeviceSpan<const Fractional> places, DeviceSpan<SpectrumRow> spectrum);

// Of AddGaussians, transforms included, in the unit of TransformCost. It is called several times
// for one plan, so it must be much quicker than a frame.
double GaussianCost(const Sphere& sphere, const Scatterers& scatterers,
                    std::span<const int32_t> members, const Settings& settings);

struct GaussianFootprint {
  GridShape grid;  // The finest that the settings may lead to.
  int64_t plan_bytes = 0;
  int64_t scratch_bytes = 0;  // Of AddGaussians, with TransformBytes.
};

// Upper bounds, whatever the atoms are.
GaussianFootprint EstimateGaussians(DeviceKind kind, const Sphere& sphere, int64_t atoms,
                                    const Settings& settings);

}  // namespace hearth::diffuse

#endif  // KERNELS_DIFFUSE_GAUSSIANS_H_
