#ifndef KERNELS_REION_LIGHTCONE_H_
#define KERNELS_REION_LIGHTCONE_H_

// Assembles a rectilinear lightcone from coeval boxes, slab by slab, as a run goes down in
// redshift. Slice s is plane s mod box.nz, interpolated in distance between the nodes around it.

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "absl/status/statusor.h"
#include "kernels/device/stream.h"
#include "kernels/reion/cosmology.h"
#include "kernels/reion/parameters.h"
#include "kernels/reion/sightlines.h"

namespace hearth::reion {

// The furthest that anything moves into redshift space along a cone, in Mpc.
inline constexpr double kLongestShift = 30;

// The distances of a cone's slices in Mpc, a cell apart: from that of `min_redshift` up to the
// first at or beyond that of `max_redshift`.
std::vector<double> SliceDistances(const Cosmology& cosmology, const Box& box, double min_redshift,
                                   double max_redshift);

struct ConeField {
  // For z_reion: where two nodes differ in sign, take the larger value and do not interpolate.
  bool is_event_redshift = false;
  // Also make a copy in redshift space.
  bool shifted = false;
};

struct ConeOptions {
  double min_redshift = 0;
  double max_redshift = 0;
  // Falling. They must enclose every slice. Where they reach further, slices up to kLongestShift
  // beyond the ends are made too, so that the shift brings in what lies outside.
  std::vector<double> node_redshifts;
  std::vector<ConeField> fields;
  // The field that is the brightness temperature, if it is to have the velocity gradient.
  std::optional<int> gradient_field;
  bool has_optical_depth = false;  // Whether nodes have tau_21. See ApplyVelocityGradient.
  double max_gradient = 0.2;
};

// One coeval box. Each span has box.cells() values.
struct ConeNode {
  std::vector<DeviceSpan<const float>> fields;  // As in ConeOptions. Without any velocity effect.
  DeviceSpan<const float> velocity_z;           // Needed for the gradient or a shift.
  DeviceSpan<const float> optical_depth;        // Needed for the gradient if has_optical_depth.
};

// Finished slices.
struct ConeSlab {
  SliceRange slices;
  std::vector<Buffer<float>> fields;   // As in ConeOptions.
  std::vector<Buffer<float>> shifted;  // Likewise, but empty for a field that is not shifted.
};

// Holds the last node, and the few slices that the gradient and the shift still need.
class Lightcone {
 public:
  // Fails with INVALID_ARGUMENT if the nodes do not enclose the slices. It allocates nothing.
  static absl::StatusOr<Lightcone> Create(const Cosmology& cosmology, const Box& box,
                                          const ConeOptions& options);

  Lightcone(Lightcone&&) noexcept;
  Lightcone& operator=(Lightcone&&) noexcept;
  ~Lightcone();

  // An upper bound on the device memory that it holds at once, with one slab.
  int64_t peak_bytes() const;

  // Takes the next of options.node_redshifts, and returns the slices that this finishes, which may
  // be none. Each slab lies just below the one before, and after the last node every slice has been
  // returned once. `node` is not needed after the call. Errors are left in the stream.
  ConeSlab Add(Stream& stream, const ConeNode& node);

 private:
  class Assembly;

  explicit Lightcone(std::unique_ptr<Assembly> assembly);

  std::unique_ptr<Assembly> assembly_;
};

// Copies the slices that two ranges share, as when slabs fill a chunk for MeasurePower.
void CopySlices(Stream& stream, const Box& box, SliceRange from_slices,
                DeviceSpan<const float> from, SliceRange to_slices, DeviceSpan<float> to);

}  // namespace hearth::reion

#endif  // KERNELS_REION_LIGHTCONE_H_
