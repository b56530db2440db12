#ifndef KERNELS_DIFFUSE_GAUSSIANS_H_
#define KERNELS_DIFFUSE_GAUSSIANS_H_

// The path for atoms that each have their own B or U: grids of Gaussians.
//
// Atoms are sorted into levels by B. Each level has a grid, and a blur that is added to its atoms
// and taken out of its transform. A level of wide atoms is sharpened instead. Its grid is coarser
// if there is a resolution beyond which its atoms scatter less than Settings::noise times the
// r.m.s. of all atoms. The levels, and the rate unless it is set, are those of least cost. A noise
// of 0 keeps to one level.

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

inline constexpr double kDefaultNoise = 1e-5;

struct GaussianPlan;

struct GaussianSummary {
  GridShape grid;  // The finest.
  double rate = 0;
  int32_t grids = 0;
  int64_t bytes = 0;  // That the plan holds on the device.
};

// `members` indexes scatterers.atoms, and is not empty. MakePlan has checked that the numbers are
// finite and the settings in range. Errors are left in the stream: INVALID_ARGUMENT for an atom
// that would reach more than 1,024 steps of its grid.
std::shared_ptr<const GaussianPlan> MakeGaussianPlan(Stream& stream, const Sphere& sphere,
                                                     const Scatterers& scatterers,
                                                     std::span<const int32_t> members,
                                                     const Settings& settings);

GaussianSummary Summarise(const GaussianPlan& plan);

// Adds the members to `spectrum`. `places` has an entry for each of scatterers.atoms. An atom that
// is below the noise at every other index is left out of 000 too.
void AddGaussians(Stream& stream, const GaussianPlan& plan, const SpectrumLayout& layout,
                  DeviceSpan<const Fractional> places, DeviceSpan<SpectrumRow> spectrum);

// The same by the plain form, which is slow and has a buffer for the whole grid.
void AddGaussiansPlainly(Stream& stream, const GaussianPlan& plan, const SpectrumLayout& layout,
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
