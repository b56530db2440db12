#include <cmath>
#include <numbers>

#include "base/status_macros.h"
#include "kernels/device/math.h"
#include "kernels/device/reduce.cuh"
#include "kernels/diffuse/motion.h"

namespace hearth::diffuse {
namespace {

__host__ __device__ double Wrap(double x) { return x - std::floor(x + 0.5); }

struct Phasors {
  Vector3 cosine = {0, 0, 0};
  Vector3 sine = {0, 0, 0};

  __host__ __device__ void operator+=(const Phasors& other) {
    for (int axis = 0; axis < 3; ++axis) {
      cosine[axis] += other.cosine[axis];
      sine[axis] += other.sine[axis];
    }
  }
};

struct AddPhasors {
  DeviceSpan<const Fractional> places;
  DeviceSpan<const Fractional> reference;

  __host__ __device__ void operator()(int64_t i, Phasors& sum) const {
    const SineAndCosine x = SinCosOfTurns(reference[i].x - places[i].x);
    const SineAndCosine y = SinCosOfTurns(reference[i].y - places[i].y);
    const SineAndCosine z = SinCosOfTurns(reference[i].z - places[i].z);
    sum += {{x.cosine, y.cosine, z.cosine}, {x.sine, y.sine, z.sine}};
  }
};

struct Residual {
  Vector3 along = {0, 0, 0};

  __host__ __device__ void operator+=(const Residual& other) {
    for (int axis = 0; axis < 3; ++axis) along[axis] += other.along[axis];
  }
};

struct AddResidual {
  DeviceSpan<const Fractional> places;
  DeviceSpan<const Fractional> reference;
  Vector3 shift;

  __host__ __device__ void operator()(int64_t i, Residual& sum) const {
    sum += {{Wrap(reference[i].x - places[i].x - shift[0]),
             Wrap(reference[i].y - places[i].y - shift[1]),
             Wrap(reference[i].z - places[i].z - shift[2])}};
  }
};

struct Follow {
  DeviceSpan<const Fractional> places;
  Matrix3 to_cartesian;
  double earlier_share;  // Of the frames so far, those before this one.
  DeviceSpan<Fluctuations::Track> tracks;

  __host__ __device__ void operator()(int64_t i) const {
    const Fractional place = places[i];
    if (earlier_share == 0) {
      tracks[i] = {place, {0, 0, 0}, 0};
      return;
    }
    const Fluctuations::Track track = tracks[i];
    const double x = track.from_mean.x + Wrap(place.x - track.last.x);
    const double y = track.from_mean.y + Wrap(place.y - track.last.y);
    const double z = track.from_mean.z + Wrap(place.z - track.last.z);
    double square = 0;
    for (const Vector3& row : to_cartesian) {
      const double along = row[0] * x + row[1] * y + row[2] * z;
      square += along * along;
    }
    tracks[i] = {place,
                 {earlier_share * x, earlier_share * y, earlier_share * z},
                 track.m2 + earlier_share * square};
  }
};

struct ScaleSpreads {
  DeviceSpan<const Fluctuations::Track> tracks;
  double scale;
  DeviceSpan<float> b;

  __host__ __device__ void operator()(int64_t i) const {
    b[i] = static_cast<float>(scale * tracks[i].m2);
  }
};

}  // namespace

absl::StatusOr<Vector3> FitTranslation(Stream& stream, DeviceSpan<const Fractional> places,
                                       DeviceSpan<const Fractional> reference) {
  // A step that leaves every atom with its image ends at the minimum, and the next is rounding.
  constexpr double kRounding = 1e-12;
  constexpr int kMostSteps = 1000;
  const int64_t count = places.size();
  HEARTH_ASSIGN_OR_RETURN(
      const Phasors phasors,
      stream.ElementToHost(Sum<Phasors>(stream, count, AddPhasors{places, reference})));
  Vector3 shift;
  for (int axis = 0; axis < 3; ++axis) {
    shift[axis] = std::atan2(phasors.sine[axis], phasors.cosine[axis]) / (2 * std::numbers::pi);
  }
  bool moved = true;
  for (int step = 0; moved && step < kMostSteps; ++step) {
    HEARTH_ASSIGN_OR_RETURN(
        const Residual residual,
        stream.ElementToHost(Sum<Residual>(stream, count, AddResidual{places, reference, shift})));
    moved = false;
    for (int axis = 0; axis < 3; ++axis) {
      const double mean = residual.along[axis] / count;
      shift[axis] += mean;
      moved = moved || std::fabs(mean) > kRounding;
    }
  }
  return shift;
}

void Fluctuations::AddFrame(DeviceSpan<const Fractional> places) {
  const double earlier_share = static_cast<double>(frames_) / static_cast<double>(frames_ + 1);
  ForEach(stream_, tracks_.size(), Follow{places, to_cartesian_, earlier_share, tracks_},
          /*cost=*/4);
  ++frames_;
}

Buffer<float> Fluctuations::BFactors() const {
  constexpr double kPerSquare = 8 * std::numbers::pi * std::numbers::pi / 3;
  Buffer<float> b = stream_.Allocate<float>(tracks_.size());
  ForEach(stream_, b.size(), ScaleSpreads{tracks_, kPerSquare / frames_, b});
  return b;
}

}  // namespace hearth::diffuse
