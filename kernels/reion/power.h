#ifndef KERNELS_REION_POWER_H_
#define KERNELS_REION_POWER_H_

#include <cstdint>
#include <vector>

#include "absl/status/statusor.h"
#include "kernels/device/stream.h"
#include "kernels/reion/parameters.h"

namespace hearth::reion {

// Wavenumbers are in 1/Mpc. Edges rise, and a bin holds low <= k < high.
struct PowerBins {
  std::vector<double> edges;           // Of |k|, or of k_perpendicular if cylindrical.
  std::vector<double> parallel_edges;  // Of |k_parallel|. Empty for a spherical spectrum.

  // Modes with |k_parallel| < wedge_buffer + wedge_slope k_perpendicular are left out.
  double wedge_slope = 0;
  double wedge_buffer = 0;
};

// Means over the modes of a bin. They are all 0 if it has none.
struct PowerBin {
  int64_t modes = 0;      // Of the full complex transform, so k and -k are two. Never k = 0.
  double k = 0;           // |k|, or k_perpendicular if cylindrical.
  double k_parallel = 0;  // |k_parallel|.
  double power = 0;       // P, in the field's unit squared times Mpc^3.
  double delta2 = 0;      // |k|^3 P / (2 pi^2).
};

// The power spectrum of box.n x box.n x `slices` cells, with no taper: a coeval box if `slices` is
// box.nz, or else a chunk of a cone. Cylindrical bins are [perpendicular][parallel]. Waits for the
// stream. Fails with INVALID_ARGUMENT unless the edges rise and make at least one bin.
absl::StatusOr<std::vector<PowerBin>> MeasurePower(Stream& stream, const Box& box, int64_t slices,
                                                   DeviceSpan<const float> field,
                                                   const PowerBins& bins);

// An upper bound on the device memory that MeasurePower takes, for planning.
int64_t PowerScratchBytes(const Box& box, int64_t slices, const PowerBins& bins);

}  // namespace hearth::reion

#endif  // KERNELS_REION_POWER_H_
