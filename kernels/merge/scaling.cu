#include <cmath>
#include <utility>

#include "kernels/device/launch.cuh"
#include "kernels/device/math.h"
#include "kernels/merge/frame_fit.h"
#include "kernels/merge/indexing.cuh"
#include "kernels/merge/scaling.h"

namespace hearth::merge {
namespace {

// More rounds make real data worse: the scales start to follow errors in the partialities.
constexpr int kRounds = 3;

// A smaller part says too little about the full intensity to enter a mean.
constexpr float kLeastFractionInMean = 0.02F;

// A frame too sparse to fit takes the mean scale of its neighbours, over this width in degrees.
constexpr double kFillingWidth = 1;

// Rows or fulls, as a fit sees them.
struct Items {
  DeviceSpan<const Measurement> measurements;
  DeviceSpan<const float> fractions;  // Empty for fulls.

  __host__ __device__ float Fraction(int32_t i) const {
    return fractions.empty() ? 1.0F : fractions[i];
  }

  __host__ __device__ Standardised Standardise(int32_t i) const {
    const Measurement measurement = measurements[i];
    if (measurement.sigma == 0) return {};
    const float precision = 1.0F / measurement.sigma;
    return {Fraction(i) * precision, measurement.intensity * precision};
  }
};

struct Member {
  Standardised value;
  int32_t frame;
};

// Each half of a round reads the items in its own order, so both get a copy.
struct Arrange {
  Items items;
  DeviceSpan<const int32_t> item_frame;
  DeviceSpan<const int32_t> by_unit;
  DeviceSpan<const int32_t> by_frame;
  DeviceSpan<Member> unit_order;
  DeviceSpan<Standardised> frame_order;

  __host__ __device__ void operator()(int64_t i) const {
    const int32_t item = by_unit[i];
    const bool in_mean = items.Fraction(item) >= kLeastFractionInMean;
    unit_order[i] = {in_mean ? items.Standardise(item) : Standardised{}, item_frame[item]};
    frame_order[i] = items.Standardise(by_frame[i]);
  }
};

struct ResetFit {
  DeviceSpan<FrameFit> fits;
  __host__ __device__ void operator()(int64_t frame) const { fits[frame] = {}; }
};

// The inverse-variance mean of I / (p G), multiplied out so that it needs no division per item.
struct AverageUnit {
  Units units;
  DeviceSpan<const Member> members;
  DeviceSpan<const FrameFit> fits;
  DeviceSpan<double> means;

  __host__ __device__ void operator()(int64_t unit) const {
    double weight = 0;
    double sum = 0;
    const int32_t end = units.End(unit);
    for (int32_t m = units.Begin(unit); m < end; ++m) {
      const Member member = members[m];
      const double response = fits[member.frame].scale * member.value.fraction;
      weight += response * response;
      sum += response * member.value.intensity;
    }
    means[unit] = weight > 0 ? sum / weight : 0;
  }
};

// Averages ln G over the fitted frames nearby in the same sweep.
struct Smooth {
  static constexpr double kWidthsInWindow = 5;
  static constexpr int64_t kMostFramesEachSide = 2000;

  DeviceSpan<const Frame> frames;
  DeviceSpan<const FrameFit> fits;
  double smoothing;
  DeviceSpan<double> scale;

  __host__ __device__ void operator()(int64_t frame) const {
    const FrameFit fit = fits[frame];
    scale[frame] = fit.scale;
    const bool fitted = fit.information > 0;
    if (fitted && (smoothing == 0 || fit.scale == 0)) return;
    const double width = fitted || smoothing > kFillingWidth ? smoothing : kFillingWidth;
    double weight = 0;
    double sum = 0;
    for (int64_t step = -1; step <= 1; step += 2) {
      int64_t other = step < 0 ? frame : frame + 1;
      for (int64_t n = 0; n < kMostFramesEachSide; ++n, other += step) {
        if (other < 0 || other >= frames.size() || frames[other].sweep != frames[frame].sweep)
          break;
        const double distance = (double{frames[other].phi} - frames[frame].phi) / width;
        if (std::fabs(distance) > kWidthsInWindow) break;
        if (fits[other].information == 0 || fits[other].scale <= 0) continue;
        const double share = fits[other].information * Exp(-0.5 * distance * distance);
        weight += share;
        sum += share * Log(fits[other].scale);
      }
    }
    if (weight > 0) scale[frame] = Exp(sum / weight);
  }
};

Buffer<double> FitScales(Stream& stream, const Observations& observations, const Groups& groups,
                         Items items, const ItemIndex& index, const Membership& membership,
                         const ScalingOptions& options, Progress progress) {
  Buffer<Member> unit_order = stream.Allocate<Member>(index.size());
  Buffer<Standardised> frame_order = stream.Allocate<Standardised>(index.size());
  ForEach(stream, index.size(),
          Arrange{items, index.frame, membership.members, index.by_frame, unit_order, frame_order},
          /*cost=*/4);

  const int64_t frames = observations.frames.size();
  const Units units(membership, options.anomalous);
  Buffer<double> means = stream.Allocate<double>(units.size());
  Buffer<FrameFit> fits = stream.Allocate<FrameFit>(frames);
  ForEach(stream, frames, ResetFit{fits});
  // A lone frame has no other to be scaled against.
  const int rounds = observations.frames_with_rows > 1 ? kRounds : 0;
  for (int round = 0; round < rounds; ++round) {
    progress(static_cast<double>(round) / kRounds);
    ForEach(stream, units.size(), AverageUnit{units, unit_order, fits, means},
            groups.CostOf(membership));
    FitFrames(stream,
              {index.frame_start, frame_order, membership.half_by_frame, units, means, fits});
  }

  Buffer<double> scale = stream.Allocate<double>(frames);
  ForEach(stream, frames, Smooth{observations.frames, fits, options.smoothing, scale}, /*cost=*/16);
  return scale;
}

// Void if the numbers have left the range in which later sums are safe.
__host__ __device__ Measurement Checked(double intensity, double sigma) {
  constexpr double kLimit = 1e18;
  if (!(std::fabs(intensity) < kLimit && sigma < kLimit && sigma > 1 / kLimit)) return {};
  return {static_cast<float>(intensity), static_cast<float>(sigma)};
}

// Real partialities are too inexact to average I / p, so the parts are summed.
struct SumParts {
  DeviceSpan<const Measurement> rows;
  DeviceSpan<const int32_t> row_frame;
  DeviceSpan<const RowRange> parts;  // Empty if each row is a full.
  DeviceSpan<const double> scale;    // Empty if there are no scales.
  DeviceSpan<Measurement> fulls;

  __host__ __device__ void operator()(int64_t full) const {
    const RowRange range = parts.empty() ? RowRange{static_cast<int32_t>(full), 1} : parts[full];
    double intensity = 0;
    double variance = 0;
    for (int32_t row = range.first; row < range.first + range.count; ++row) {
      const double factor = scale.empty() ? 1 : 1 / scale[row_frame[row]];
      const double sigma = factor * rows[row].sigma;
      intensity += factor * rows[row].intensity;
      variance += sigma * sigma;
    }
    fulls[full] = Checked(intensity, std::sqrt(variance));
  }
};

Buffer<Measurement> SumFulls(Stream& stream, const Observations& observations,
                             DeviceSpan<const double> scale) {
  Buffer<Measurement> fulls = stream.Allocate<Measurement>(observations.fulls().size());
  ForEach(stream, fulls.size(),
          SumParts{observations.measurements, observations.rows.frame, observations.parts(), scale,
                   fulls},
          /*cost=*/4);
  return fulls;
}

struct ApplyScale {
  DeviceSpan<const Measurement> fulls;
  DeviceSpan<const int32_t> frame;
  DeviceSpan<const int32_t> members;
  DeviceSpan<const double> scale;
  DeviceSpan<Measurement> scaled;

  __host__ __device__ void operator()(int64_t m) const {
    const int32_t full = members[m];
    const double factor = 1 / scale[frame[full]];
    scaled[m] = Checked(factor * fulls[full].intensity, factor * fulls[full].sigma);
  }
};

struct Multiply {
  DeviceSpan<const double> factor;
  DeviceSpan<double> product;
  __host__ __device__ void operator()(int64_t i) const { product[i] *= factor[i]; }
};

}  // namespace

Scaled ScalePerFrame(Stream& stream, const Observations& observations, const Groups& groups,
                     const ScalingOptions& options, Progress progress) {
  Buffer<double> scale =
      FitScales(stream, observations, groups, {observations.measurements, observations.fraction()},
                observations.rows, groups.rows, options, [&](double done) { progress(done / 2); });
  const Buffer<Measurement> fulls = SumFulls(stream, observations, scale);
  const Buffer<double> correction =
      FitScales(stream, observations, groups, {.measurements = fulls}, observations.fulls(),
                groups.fulls(), options, [&](double done) { progress((1 + done) / 2); });

  Buffer<Measurement> scaled = stream.Allocate<Measurement>(fulls.size());
  ForEach(stream, fulls.size(),
          ApplyScale{fulls, observations.fulls().frame, groups.fulls().members, correction, scaled},
          /*cost=*/4);
  ForEach(stream, scale.size(), Multiply{correction, scale});
  return {.fulls = std::move(scaled), .frame_scale = std::move(scale)};
}

Scaled SumUnscaled(Stream& stream, const Observations& observations, const Groups& groups) {
  return {.fulls = Gather(stream, SumFulls(stream, observations, {}), groups.fulls().members)};
}

}  // namespace hearth::merge
