#ifndef KERNELS_DEVICE_REDUCE_CUH_
#define KERNELS_DEVICE_REDUCE_CUH_

// Sums of a fixed shape, so that every device and thread count gives the same bits.
//
// T is trivially copyable and at most 384 bytes. T{} is the identity of its operator+=, which may
// also take minima or maxima.
//
// A run of elements is summed in kLanes lanes: lane j adds elements j, j + kLanes, ... in order.
// Then lane[j] += lane[j + stride], for stride = kLanes / 2, ..., 2, 1. A long run is first cut
// into equal pieces, whose sums form a run of their own.

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <new>

#include "kernels/device/launch.cuh"

namespace hearth {

inline constexpr int kLanes = 128;

namespace internal {

// Room for a T that runs no constructor, so that a short sum pays only for the lanes that it uses.
template <class T>
union Slot {
  static_assert(sizeof(T) <= 384, "the lanes of a block must fit 48 KiB of shared memory");
  Slot() {}
  T value;
};

}  // namespace internal

#ifdef HEARTH_SIMT

// Combines the lanes held by a block of kLanes threads, all of which must call it and all of which
// get the total. Calls may follow one another with no barrier between them.
template <class T>
__device__ T BlockSum(T value) {
  // Each slot is written once a call, and a barrier parts its last read from its next write.
  alignas(T) __shared__ std::byte storage[kLanes * sizeof(T)];  // NOLINT(*-avoid-c-arrays)
  T* lanes = reinterpret_cast<T*>(storage);
  const int lane = static_cast<int>(threadIdx.x);
  for (int stride = kLanes / 2; stride > 0; stride /= 2) {
    if (lane >= stride && lane < 2 * stride) lanes[lane] = value;
    __syncthreads();
    if (lane < stride) value += lanes[lane + stride];
  }
  if (lane == 0) lanes[0] = value;
  __syncthreads();
  return lanes[0];
}

#endif  // HEARTH_SIMT

// What a block computes with a loop over its lanes and BlockSum, on one CPU thread: the sum of
// elements [begin, end) as a single piece. `f` is as for Sum.
template <class T, class F>
T SumOnHost(int64_t begin, int64_t end, const F& f) {
  if (end <= begin) return T{};
  std::array<internal::Slot<T>, kLanes> lanes;
  const int used = static_cast<int>(std::min<int64_t>(kLanes, end - begin));
  for (int lane = 0; lane < used; ++lane) new (&lanes[lane].value) T{};
  for (int64_t row = begin; row < end; row += kLanes) {
    const int width = static_cast<int>(std::min<int64_t>(kLanes, end - row));
    for (int lane = 0; lane < width; ++lane) f(row + lane, lanes[lane].value);
  }
  for (int stride = kLanes / 2; stride > 0; stride /= 2) {
    const int pairs = std::min(stride, used - stride);
    for (int lane = 0; lane < pairs; ++lane) lanes[lane].value += lanes[lane + stride].value;
  }
  return lanes[0].value;
}

namespace internal {

struct Run {
  int64_t begin;
  int64_t end;
};

struct StoredRuns {
  DeviceSpan<const int32_t> starts;
  __host__ __device__ Run operator[](int64_t i) const { return {starts[i], starts[i + 1]}; }
};

struct EqualRuns {
  int64_t length;
  __host__ __device__ Run operator[](int64_t i) const { return {i * length, (i + 1) * length}; }
};

// Sums each piece of each run: a block to a piece, or on the CPU a call to a piece.
template <class T, class Runs, class F>
struct SumPieces {
  static constexpr int kThreads = kLanes;

  Runs runs;
  int64_t pieces;
  F f;
  DeviceSpan<T> sums;

  __host__ __device__ Run Piece(int64_t index) const {
    const Run run = runs[index / pieces];
    const int64_t piece = index % pieces;
    const int64_t length = run.end - run.begin;
    return {run.begin + length * piece / pieces, run.begin + length * (piece + 1) / pieces};
  }

#ifdef HEARTH_SIMT
  __device__ void operator()(int64_t index) const {
    const Run piece = Piece(index);
    T sum{};
    for (int64_t i = piece.begin + threadIdx.x; i < piece.end; i += kLanes) f(i, sum);
    sum = BlockSum(sum);
    if (threadIdx.x == 0) sums[index] = sum;
  }
#endif

  __attribute__((flatten)) void RunOnHost(int64_t first, int64_t last) const {
    const F local = f;  // As in RunRange.
    for (int64_t index = first; index < last; ++index) {
      const Run piece = Piece(index);
      sums[index] = SumOnHost<T>(piece.begin, piece.end, local);
    }
  }
};

template <class T>
struct AddElement {
  DeviceSpan<const T> elements;
  __host__ __device__ void operator()(int64_t i, T& sum) const { sum += elements[i]; }
};

template <class T, class Runs, class F>
Buffer<T> SumEachPiece(Stream& stream, const Runs& runs, int64_t run_count, int64_t pieces,
                       int64_t total, const F& f) {
  Buffer<T> sums = stream.Allocate<T>(run_count * pieces);
  const SumPieces<T, Runs, F> kernel{runs, pieces, f, sums.span()};
#ifdef HEARTH_SIMT
  if (stream.kind() != DeviceKind::kCpu) {
    ForEachBlock(stream, sums.size(), kernel);
    return sums;
  }
#endif
  const int64_t element_cost = 1 + sizeof(T) / 16;
  ParallelFor(stream, sums.size(), GrainFor((1 + total / sums.size()) * element_cost),
              [&kernel](int64_t first, int64_t last) { kernel.RunOnHost(first, last); });
  return sums;
}

template <class T, class Runs, class F>
Buffer<T> SumRuns(Stream& stream, const Runs& runs, int64_t run_count, int64_t total, const F& f) {
  // These two are part of the shape: changing them changes the bits of every long sum.
  constexpr int64_t kPieceLength = 4096;
  constexpr int64_t kMostPieces = 4096;
  if (run_count <= 0) return {};
  const int64_t pieces = std::clamp<int64_t>(total / run_count / kPieceLength, 1, kMostPieces);
  Buffer<T> sums = SumEachPiece<T>(stream, runs, run_count, pieces, total, f);
  if (pieces == 1) return sums;
  return SumEachPiece<T>(stream, EqualRuns{pieces}, run_count, 1, sums.size(),
                         AddElement<T>{sums.span()});
}

}  // namespace internal

// The sum of elements [0, count), as a buffer of one element. F is a struct with
//   __host__ __device__ void operator()(int64_t i, T& sum) const;
// which adds element i to `sum`. It is called once for each element.
template <class T, class F>
Buffer<T> Sum(Stream& stream, int64_t count, const F& f) {
  return internal::SumRuns<T>(stream, internal::EqualRuns{count}, 1, count, f);
}

// The sum of elements [starts[s], starts[s + 1]) for each segment s. An empty segment gives T{}.
// `total` is a bound on the number of elements. It decides only how many pieces a segment has, and
// so it affects the rounding.
template <class T, class F>
Buffer<T> SumSegments(Stream& stream, DeviceSpan<const int32_t> starts, int64_t total, const F& f) {
  return internal::SumRuns<T>(stream, internal::StoredRuns{starts}, starts.size() - 1, total, f);
}

}  // namespace hearth

#endif  // KERNELS_DEVICE_REDUCE_CUH_
