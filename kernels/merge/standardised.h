#ifndef KERNELS_MERGE_STANDARDISED_H_
#define KERNELS_MERGE_STANDARDISED_H_

// Measurements as the scaling reads them. It passes over them many times, by frame and by group,
// so each order has a copy of its own.

#include <cstdint>

#include "kernels/device/stream.h"

namespace hearth::merge {

struct Measurement {
  float intensity = 0;
  float sigma = 0;  // 0 marks a measurement that is void.
};

// A measurement in units of its sigma. The model is `intensity` = G M `fraction`, for the frame's
// scale G and the true intensity M. Zeros add nothing to any sum.
struct Standardised {
  float fraction = 0;
  float intensity = 0;
};

struct Member {
  Standardised value;
  int32_t frame = 0;
};

// Rows or fulls.
struct Items {
  DeviceSpan<const Measurement> measurements;
  DeviceSpan<const float> fractions;  // Empty for fulls.
  DeviceSpan<const int32_t> frame;
};

Buffer<Standardised> InFrameOrder(Stream& stream, const Items& items,
                                  DeviceSpan<const int32_t> by_frame);

// A part too small to say much about its full intensity becomes zeros.
Buffer<Member> InGroupOrder(Stream& stream, const Items& items, DeviceSpan<const int32_t> members);

}  // namespace hearth::merge

#endif  // KERNELS_MERGE_STANDARDISED_H_
