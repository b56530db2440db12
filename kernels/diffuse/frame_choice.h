#ifndef KERNELS_DIFFUSE_FRAME_CHOICE_H_
#define KERNELS_DIFFUSE_FRAME_CHOICE_H_

// Chooses the frames whose diffuse intensities agree best with measured ones, as lunus xtraj's
// do_opt does.

#include <cstdint>
#include <optional>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "kernels/device/fft.h"
#include "kernels/device/stream.h"

namespace hearth::diffuse {

// A linear map that leaves the anisotropic part of some intensities. It takes their mean in each
// shell, subtracts a cubic spline through those means, and averages each group of equivalents.
struct AnisotropicPart {
  // Of one reflection. Shells and groups are numbered from 0, and none is empty.
  struct Place {
    int32_t shell;
    int32_t group;
    int32_t interval;  // Of the spline.
    double offset;     // From the start of that interval.
  };

  std::vector<Place> places;
  // [interval][power of the offset, 0 to 3][shell]: the spline's coefficients per unit mean.
  std::vector<double> spline;
};

struct FrameChoice {
  std::vector<int32_t> kept;  // Rising.
  // Pearson's coefficient. Absent if either side is constant.
  std::optional<double> before;
  std::optional<double> after;
};

// Keeps every frame's F at some positions of the reflection list.
class FrameSamples {
 public:
  FrameSamples(Stream& stream, const std::vector<int32_t>& positions, int64_t frames);

  // The most that one holds on the device, Choose included.
  static int64_t Bytes(int64_t positions, int64_t frames);

  DeviceSpan<const int32_t> positions() const { return positions_; }

  void SetFrame(int64_t frame, DeviceSpan<const Complex> f);

  // Starts from `frames`, which rise, and repeatedly drops the one whose loss raises the
  // correlation most, until none raises it or two are left. `measured` has a value for each
  // position. With `anisotropic`, it must already be the anisotropic part of the measurements.
  // `progress` hears the share of the frames that has been dropped.
  absl::StatusOr<FrameChoice> Choose(std::vector<int32_t> frames,
                                     const std::vector<double>& measured,
                                     const std::optional<AnisotropicPart>& anisotropic,
                                     absl::FunctionRef<absl::Status(double)> progress) const;

 private:
  Stream& stream_;
  Buffer<int32_t> positions_;
  Buffer<Complex> f_;  // [frame][position]
};

}  // namespace hearth::diffuse

#endif  // KERNELS_DIFFUSE_FRAME_CHOICE_H_
