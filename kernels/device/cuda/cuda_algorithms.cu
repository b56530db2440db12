// The only file that includes CUB, which is slow to compile.

#include <algorithm>
#include <cstddef>
#include <cub/device/device_radix_sort.cuh>
#include <cub/device/device_scan.cuh>
#include <utility>

#include "kernels/device/cuda/cuda_algorithms.h"
#include "kernels/device/cuda/native.h"
#include "kernels/device/histogram.cuh"

namespace hearth::cuda {
namespace {

// CUB's protocol: a call with no scratch only says how much it needs.
template <class Call>
void RunWithScratch(Stream& stream, const char* action, const Call& call) {
  cudaStream_t queue = Use(stream);
  size_t bytes = 0;
  if (!stream.ok() || !Check(stream, call(nullptr, bytes, queue), action)) return;
  Buffer<std::byte> scratch =
      stream.Allocate<std::byte>(std::max<int64_t>(1, static_cast<int64_t>(bytes)));
  if (stream.ok()) Check(stream, call(scratch.span().data(), bytes, queue), action);
}

template <class Key>
void Sort(Stream& stream, Buffer<Key>& keys, Buffer<int32_t>& values, int bits) {
  const int count = static_cast<int>(keys.size());
  Buffer<Key> other_keys = stream.Allocate<Key>(count);
  Buffer<int32_t> other_values = stream.Allocate<int32_t>(count);
  cub::DoubleBuffer<Key> key_pair(keys.span().data(), other_keys.span().data());
  cub::DoubleBuffer<int32_t> value_pair(values.span().data(), other_values.span().data());
  RunWithScratch(stream, "sorting", [&](void* scratch, size_t& bytes, cudaStream_t queue) {
    return cub::DeviceRadixSort::SortPairs(scratch, bytes, key_pair, value_pair, count, 0, bits,
                                           queue);
  });
  if (!stream.ok()) return;
  if (key_pair.selector == 1) std::swap(keys, other_keys);
  if (value_pair.selector == 1) std::swap(values, other_values);
}

}  // namespace

void CudaAlgorithms::SortPairs(Stream& stream, Buffer<uint64_t>& keys, Buffer<int32_t>& values,
                               int bits) const {
  Sort(stream, keys, values, bits);
}

void CudaAlgorithms::SortPairs(Stream& stream, Buffer<uint32_t>& keys, Buffer<int32_t>& values,
                               int bits) const {
  Sort(stream, keys, values, bits);
}

void CudaAlgorithms::ExclusiveScan(Stream& stream, DeviceSpan<int32_t> values) const {
  RunWithScratch(stream, "scanning", [values](void* scratch, size_t& bytes, cudaStream_t queue) {
    return cub::DeviceScan::ExclusiveSum(scratch, bytes, values.data(),
                                         static_cast<int>(values.size()), queue);
  });
}

void CudaAlgorithms::Histogram(Stream& stream, DeviceSpan<const uint16_t> cells,
                               DeviceSpan<int32_t> counts) const {
  internal::LaunchHistogram(stream, cells, counts);
}

}  // namespace hearth::cuda
