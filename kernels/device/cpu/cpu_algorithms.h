#ifndef KERNELS_DEVICE_CPU_CPU_ALGORITHMS_H_
#define KERNELS_DEVICE_CPU_CPU_ALGORITHMS_H_

#include <cstdint>

#include "kernels/device/backend.h"
#include "kernels/device/cpu/thread_pool.h"

namespace hearth::cpu {

class CpuAlgorithms final : public Algorithms {
 public:
  explicit CpuAlgorithms(ThreadPool& pool) : pool_(pool) {}

  void SortPairs(Stream& stream, Buffer<uint64_t>& keys, Buffer<int32_t>& values,
                 int bits) const override;
  void SortPairs(Stream& stream, Buffer<uint32_t>& keys, Buffer<int32_t>& values,
                 int bits) const override;
  void ExclusiveScan(Stream& stream, DeviceSpan<int32_t> values) const override;
  void Histogram(Stream& stream, DeviceSpan<const uint16_t> cells,
                 DeviceSpan<int32_t> counts) const override;

 private:
  ThreadPool& pool_;
};

}  // namespace hearth::cpu

#endif  // KERNELS_DEVICE_CPU_CPU_ALGORITHMS_H_
