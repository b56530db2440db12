#ifndef KERNELS_DIFFUSE_MOTION_H_
#define KERNELS_DIFFUSE_MOTION_H_

// How atoms move from frame to frame. Places are fractions of the periodic box.

#include <cstdint>

#include "absl/status/statusor.h"
#include "kernels/device/stream.h"
#include "kernels/diffuse/crystal.h"
#include "kernels/diffuse/frame.h"

namespace hearth::diffuse {

// The t that minimises the sum of wrap(place + t - reference)^2 along each axis, where wrap maps to
// [-1/2, 1/2). It starts from the circular mean, and adds the mean residual until that vanishes.
// There must be at least one place.
absl::StatusOr<Vector3> FitTranslation(Stream& stream, DeviceSpan<const Fractional> places,
                                       DeviceSpan<const Fractional> reference);

// Each atom's mean square displacement from its mean position. An atom may jump between periodic
// images, but must move by less than half of the box from one frame to the next.
class Fluctuations {
 public:
  struct Track {
    Fractional last;
    Fractional from_mean;  // Of the last place, once it is unwrapped.
    double m2;             // In Å^2.
  };

  Fluctuations(Stream& stream, const Cell& box, int64_t atoms)
      : stream_(stream), to_cartesian_(box.ToCartesian()), tracks_(stream.Allocate<Track>(atoms)) {}

  void AddFrame(DeviceSpan<const Fractional> places);

  // 8 pi^2 / 3 times the mean square displacement, in Å^2. It needs a frame.
  Buffer<float> BFactors() const;

 private:
  Stream& stream_;
  const Matrix3 to_cartesian_;
  Buffer<Track> tracks_;
  int64_t frames_ = 0;
};

}  // namespace hearth::diffuse

#endif  // KERNELS_DIFFUSE_MOTION_H_
