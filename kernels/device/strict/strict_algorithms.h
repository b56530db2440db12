#ifndef KERNELS_DEVICE_STRICT_STRICT_ALGORITHMS_H_
#define KERNELS_DEVICE_STRICT_STRICT_ALGORITHMS_H_

#include <cstdint>

#include "kernels/device/backend.h"

namespace hearth::strict {

class StrictAlgorithms final : public Algorithms {
 public:
  void SortPairs(Stream& stream, Buffer<uint64_t>& keys, Buffer<int32_t>& values,
                 int bits) const override;
  void SortPairs(Stream& stream, Buffer<uint32_t>& keys, Buffer<int32_t>& values,
                 int bits) const override;
  void ExclusiveScan(Stream& stream, DeviceSpan<int32_t> values) const override;
  void Histogram(Stream& stream, DeviceSpan<const uint16_t> cells,
                 DeviceSpan<int32_t> counts) const override;
};

}  // namespace hearth::strict

#endif  // KERNELS_DEVICE_STRICT_STRICT_ALGORITHMS_H_
