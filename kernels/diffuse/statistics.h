#ifndef KERNELS_DIFFUSE_STATISTICS_H_
#define KERNELS_DIFFUSE_STATISTICS_H_

// The mean and the spread of each structure factor over frames. The diffuse intensity can be 1e-4
// of the mean intensity, so it is kept as a sum of squared deviations, in double precision, and
// never as a difference of two sums (Welford 1962; Chan, Golub and LeVeque 1983).

#include <cstdint>
#include <vector>

#include "absl/status/statusor.h"
#include "kernels/device/fft.h"
#include "kernels/device/stream.h"
#include "kernels/diffuse/direct_sum.h"

namespace hearth::diffuse {

struct Moment {
  double re = 0;  // The mean F.
  double im = 0;
  double m2 = 0;  // The sum of |F - mean|^2.
};

// One Moment for each reflection. With no frames there are no values.
struct Moments {
  int64_t frames = 0;
  Buffer<Moment> values;
};

// Adds one frame, multiplied by `scale`.
void AddFrame(Stream& stream, DeviceSpan<const Complex> f, double scale, Moments& moments);

// Adds the frames of `part`, or takes them out. Both must have frames, and some must be left.
void Merge(Stream& stream, const Moments& part, Moments& moments);
void Subtract(Stream& stream, const Moments& part, Moments& moments);

enum class Quantity : uint8_t {
  kAmplitude,     // |<F>|
  kPhase,         // Of <F>, in degrees.
  kIntensity,     // <|F|^2>
  kDiffuse,       // <|F|^2> - |<F>|^2
  kAmplitudeSum,  // These two are multiplied by the number of frames.
  kIntensitySum,
};

// A row of up to four quantities for each of the reflections [first, first + count).
Buffer<float> Tabulate(Stream& stream, const Moments& moments,
                       const std::vector<Quantity>& quantities, int64_t first, int64_t count);

// The diffuse intensities of the reflections [first, first + count), or of those at `positions`.
Buffer<double> DiffuseIntensities(Stream& stream, const Moments& moments, int64_t first,
                                  int64_t count);
Buffer<double> DiffuseIntensities(Stream& stream, const Moments& moments,
                                  DeviceSpan<const int32_t> positions);

Buffer<Complex> MeanStructureFactors(Stream& stream, const Moments& moments);

// Over all reflections.
struct MeanIntensities {
  double total = 0;
  double diffuse = 0;
};
absl::StatusOr<MeanIntensities> AverageIntensities(Stream& stream, const Moments& moments);

// Estimates R: the mean |f - exact| of one reflection from each of `count` equal parts of the list,
// over the mean |f| of all, which a few strong reflections can dominate. `f` must be that of
// `frame`, at `indices`.
absl::StatusOr<double> SampleError(Stream& stream, const DirectPlan& exact, const Frame& frame,
                                   DeviceSpan<const Miller> indices, DeviceSpan<const Complex> f,
                                   int64_t count);

}  // namespace hearth::diffuse

#endif  // KERNELS_DIFFUSE_STATISTICS_H_
