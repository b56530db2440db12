#ifndef KERNELS_DEVICE_ALGORITHMS_H_
#define KERNELS_DEVICE_ALGORITHMS_H_

// Whole-array algorithms. They are plain functions so that CUB is compiled once. Each takes fewer
// than 2^31 elements, and allocates its scratch from the stream.

#include <cstdint>

#include "kernels/device/stream.h"

namespace hearth {

// Sorts `keys`, all of which are below 2^bits, and moves `values` with them. Equal keys keep their
// order. Either buffer may be exchanged for another of its size.
void SortPairs(Stream& stream, Buffer<uint64_t>& keys, Buffer<int32_t>& values, int bits);
void SortPairs(Stream& stream, Buffer<uint32_t>& keys, Buffer<int32_t>& values, int bits);

// Replaces each element by the sum of those before it.
void ExclusiveScan(Stream& stream, DeviceSpan<int32_t> values);

// Sets counts[c] to the number of elements equal to c. Elements past the last count are ignored.
void Histogram(Stream& stream, DeviceSpan<const uint16_t> cells, DeviceSpan<int32_t> counts);

}  // namespace hearth

#endif  // KERNELS_DEVICE_ALGORITHMS_H_
