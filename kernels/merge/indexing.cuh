#ifndef KERNELS_MERGE_INDEXING_CUH_
#define KERNELS_MERGE_INDEXING_CUH_

// The steps from which the sorted, compressed-row indices of this folder are built.

#include <bit>
#include <cstdint>

#include "kernels/device/algorithms.h"
#include "kernels/device/launch.cuh"
#include "kernels/merge/symmetry.h"

namespace hearth::merge {

// Packs indices within +-limit into keys that sort by h, then k, then l.
class IndexPacker {
 public:
  explicit IndexPacker(Miller limit)
      : limit_(limit),
        k_bits_(BitsFor(limit.k)),
        l_bits_(BitsFor(limit.l)),
        bits_(BitsFor(limit.h) + k_bits_ + l_bits_) {}

  int bits() const { return bits_; }

  __host__ __device__ uint64_t Pack(Miller i) const {
    const auto h = static_cast<uint64_t>(i.h + limit_.h);
    const auto k = static_cast<uint64_t>(i.k + limit_.k);
    const auto l = static_cast<uint64_t>(i.l + limit_.l);
    return (((h << k_bits_) | k) << l_bits_) | l;
  }

  __host__ __device__ Miller Unpack(uint64_t key) const {
    const auto l = static_cast<int>(key & ((1U << l_bits_) - 1));
    const auto k = static_cast<int>((key >> l_bits_) & ((1U << k_bits_) - 1));
    const auto h = static_cast<int>(key >> (l_bits_ + k_bits_));
    return Miller::Of(h - limit_.h, k - limit_.k, l - limit_.l);
  }

 private:
  static int BitsFor(int limit) { return static_cast<int>(std::bit_width(2U * limit + 1)); }

  Miller limit_;
  int k_bits_;
  int l_bits_;
  int bits_;
};

// The first position in [0, count) for which `is_before` is false, or `count`.
template <class IsBefore>
__host__ __device__ int32_t PartitionPoint(int64_t count, const IsBefore& is_before) {
  int64_t low = 0;
  while (low < count) {
    const int64_t middle = (low + count) / 2;
    if (is_before(middle)) {
      low = middle + 1;
    } else {
      count = middle;
    }
  }
  return static_cast<int32_t>(low);
}

namespace indexing_internal {

struct Count {
  DeviceSpan<int32_t> out;
  __host__ __device__ void operator()(int64_t i) const { out[i] = static_cast<int32_t>(i); }
};

template <class T>
struct Pick {
  DeviceSpan<const T> from;
  DeviceSpan<const int32_t> positions;
  DeviceSpan<T> out;
  __host__ __device__ void operator()(int64_t i) const { out[i] = from[positions[i]]; }
};

template <class Predicate>
struct Flag {
  Predicate predicate;
  DeviceSpan<int32_t> flags;
  __host__ __device__ void operator()(int64_t i) const {
    flags[i] = i + 1 < flags.size() && predicate(i) ? 1 : 0;
  }
};

struct Compact {
  DeviceSpan<const int32_t> before;  // How many earlier positions were chosen.
  DeviceSpan<int32_t> chosen;
  __host__ __device__ void operator()(int64_t i) const {
    if (i + 1 == before.size() || before[i + 1] != before[i]) {
      chosen[before[i]] = static_cast<int32_t>(i);
    }
  }
};

}  // namespace indexing_internal

// 0, 1, ..., count - 1.
inline Buffer<int32_t> Iota(Stream& stream, int64_t count) {
  Buffer<int32_t> out = stream.Allocate<int32_t>(count);
  ForEach(stream, count, indexing_internal::Count{out});
  return out;
}

template <class T>
Buffer<T> Gather(Stream& stream, const Buffer<T>& from, DeviceSpan<const int32_t> positions) {
  Buffer<T> out = stream.Allocate<T>(positions.size());
  ForEach(stream, out.size(), indexing_internal::Pick<T>{from, positions, out});
  return out;
}

// The positions in [0, count) at which `predicate` holds, in order, and then `count` itself. So if
// the predicate marks where runs start, run r is [result[r], result[r + 1]). Waits for the stream.
template <class Predicate>
Buffer<int32_t> PositionsWhere(Stream& stream, int64_t count, const Predicate& predicate) {
  Buffer<int32_t> before = stream.Allocate<int32_t>(count + 1);
  ForEach(stream, count + 1, indexing_internal::Flag<Predicate>{predicate, before});
  ExclusiveScan(stream, before);
  const int64_t found = stream.ElementToHost(before, count).value_or(0);
  Buffer<int32_t> chosen = stream.Allocate<int32_t>(found + 1);
  ForEach(stream, count + 1, indexing_internal::Compact{before, chosen});
  return chosen;
}

// Marks where a run of sorted keys starts, ignoring their lowest `ignored_bits`.
struct KeyChanges {
  DeviceSpan<const uint64_t> keys;
  int ignored_bits = 0;

  __host__ __device__ bool operator()(int64_t i) const {
    return i == 0 || (keys[i] ^ keys[i - 1]) >> ignored_bits != 0;
  }
};

}  // namespace hearth::merge

#endif  // KERNELS_MERGE_INDEXING_CUH_
