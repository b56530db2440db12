#include "kernels/device/launch.cuh"
#include "kernels/merge/standardised.h"

namespace hearth::merge {
namespace {

constexpr float kLeastFractionInMean = 0.02F;

__host__ __device__ Standardised Standardise(const Items& items, int32_t i, float least_fraction) {
  const Measurement measurement = items.measurements[i];
  const float fraction = items.fractions.empty() ? 1.0F : items.fractions[i];
  if (measurement.sigma == 0 || fraction < least_fraction) return {};
  const float precision = 1.0F / measurement.sigma;
  return {fraction * precision, measurement.intensity * precision};
}

struct ArrangeByFrame {
  Items items;
  DeviceSpan<const int32_t> order;
  DeviceSpan<Standardised> out;

  __host__ __device__ void operator()(int64_t i) const { out[i] = Standardise(items, order[i], 0); }
};

struct ArrangeByGroup {
  Items items;
  DeviceSpan<const int32_t> order;
  DeviceSpan<Member> out;

  __host__ __device__ void operator()(int64_t i) const {
    out[i] = {Standardise(items, order[i], kLeastFractionInMean), items.frame[order[i]]};
  }
};

}  // namespace

Buffer<Standardised> InFrameOrder(Stream& stream, const Items& items,
                                  DeviceSpan<const int32_t> by_frame) {
  Buffer<Standardised> out = stream.Allocate<Standardised>(by_frame.size());
  ForEach(stream, out.size(), ArrangeByFrame{items, by_frame, out}, /*cost=*/2);
  return out;
}

Buffer<Member> InGroupOrder(Stream& stream, const Items& items, DeviceSpan<const int32_t> members) {
  Buffer<Member> out = stream.Allocate<Member>(members.size());
  ForEach(stream, out.size(), ArrangeByGroup{items, members, out}, /*cost=*/2);
  return out;
}

}  // namespace hearth::merge
