#include <vector>

#include "kernels/device/launch.cuh"
#include "tests/kernels/device/planted_bugs.h"

// NOLINTBEGIN(*-avoid-c-arrays): shared memory.

namespace hearth::planted {
namespace {

constexpr int kBlocks = 2;
constexpr int kWidth = 64;
constexpr int kCount = kBlocks * kWidth;

struct Base {
  static constexpr int kThreads = kWidth;
  bool mended;
  DeviceSpan<const int> in;
  DeviceSpan<int> out;

  __device__ static int64_t Place(int64_t block) { return block * kWidth + threadIdx.x; }
};

struct NoBarrierAfterLoad : Base {
  __device__ void operator()(int64_t block) const {
    __shared__ int tile[kWidth];
    tile[threadIdx.x] = in[Place(block)];
    if (mended) __syncthreads();
    out[Place(block)] = tile[kWidth - 1 - threadIdx.x];  // NoBarrierAfterLoad
  }
};

struct NoBarrierBeforeReuse : Base {
  __device__ void operator()(int64_t block) const {
    __shared__ int tile[kWidth];
    int sum = 0;
    for (int round = 0; round < 2; ++round) {
      tile[threadIdx.x] = in[Place(block)] + round;
      __syncthreads();
      sum += tile[kWidth - 1 - threadIdx.x];  // NoBarrierBeforeReuse
      if (mended) __syncthreads();
    }
    out[Place(block)] = sum;
  }
};

struct NoWarpSync : Base {
  __device__ void operator()(int64_t block) const {
    __shared__ int tile[kWidth];
    tile[threadIdx.x] = 0;
    __syncthreads();
    tile[threadIdx.x] = in[Place(block)];  // NoWarpSync
    if (mended) __syncwarp();
    out[Place(block)] = tile[threadIdx.x ^ 1];
  }
};

struct PlainAddOnShared : Base {
  __device__ void operator()(int64_t block) const {
    __shared__ int sum;
    if (threadIdx.x == 0) sum = 0;
    __syncthreads();
    if (mended) {
      atomicAdd(&sum, in[Place(block)]);
    } else {
      sum += in[Place(block)];  // PlainAddOnShared
    }
    __syncthreads();
    out[Place(block)] = sum;
  }
};

struct PlainAddAcrossBlocks : Base {
  __device__ void operator()(int64_t block) const {
    if (threadIdx.x == 0) out[mended ? block : 0] += in[block];  // PlainAddAcrossBlocks
  }
};

struct PlainAddAcrossElements : Base {
  __device__ void operator()(int64_t i) const {
    out[mended ? i : i / 2] += in[i];  // PlainAddAcrossElements
  }
};

struct ReadOfAtomicSum : Base {
  __device__ void operator()(int64_t block) const {
    atomicAdd(&out[block], 1);
    if (mended) __syncthreads();
    if (threadIdx.x == 7) out[kBlocks + block] = out[block];  // ReadOfAtomicSum
  }
};

// The thread that resets the sum goes on to add to it, like all the others.
struct ResetOfSharedSum : Base {
  __device__ void operator()(int64_t block) const {
    __shared__ int sum;
    if (threadIdx.x == 0) sum = 0;
    __syncthreads();
    const bool resets = !mended && threadIdx.x == 0;
    atomicAdd(&(resets ? sum = 0 : sum), in[Place(block)]);  // ResetOfSharedSum
    __syncthreads();
    out[Place(block)] = sum;
  }
};

struct ResetOfDeviceSum : Base {
  __device__ void operator()(int64_t i) const {
    const bool resets = !mended && i == 0;
    atomicAdd(&(resets ? out[0] = 0 : out[0]), in[i]);  // ResetOfDeviceSum
  }
};

// A shuffle does not order memory. The lane that reads is the one that ran first.
struct ReadAfterShuffle : Base {
  __device__ void operator()(int64_t block) const {
    int& sum = out[Place(block) / warpSize];
    const bool first = atomicAdd(&sum, 1) == 0;
    const int next = __shfl_xor_sync(0xffffffff, in[Place(block)], 1);
    if (mended) __syncwarp();
    if (first) out[kWidth + Place(block) / warpSize] = sum + next;  // ReadAfterShuffle
  }
};

// When block 0 runs first, it leaves a value in the slot that block 1 skips.
struct UnwrittenShared : Base {
  __device__ void operator()(int64_t block) const {
    __shared__ int tile[kWidth];
    if (mended || block == 0 || threadIdx.x != 5) tile[threadIdx.x] = in[Place(block)];
    __syncthreads();
    out[Place(block)] = tile[kWidth - 1 - threadIdx.x];  // UnwrittenShared
  }
};

struct Copy : Base {
  int shift = 0;
  __device__ void operator()(int64_t i) const {
    out[i] = in[i + shift];  // UnwrittenDevice HostPointer IndexPastBuffer
  }
};

struct Fill : Base {
  int shift = 0;
  __device__ void operator()(int64_t i) const {
    out[i + shift] = 1;  // IndexBeforeBuffer FreedBuffer
  }
};

struct ReturnBeforeBarrier : Base {
  __device__ void operator()(int64_t block) const {
    if (!mended && threadIdx.x >= 50) return;
    __syncthreads();  // ReturnBeforeBarrier
    out[Place(block)] = 1;
  }
};

struct DifferentBarriers : Base {
  __device__ void operator()(int64_t block) const {
    if ((mended ? block : threadIdx.x) % 2 == 0) {
      __syncthreads();  // DifferentBarriers
      out[Place(block)] = 1;
    } else {
      out[Place(block)] = 2;
      __syncthreads();
    }
  }
};

struct DivergentShuffle : Base {
  __device__ void operator()(int64_t block) const {
    if (threadIdx.x % 32 >= 16) return;
    const unsigned mask = mended ? 0xffff : 0xffffffff;
    out[Place(block)] = __shfl_xor_sync(mask, in[Place(block)], 1);  // DivergentShuffle
  }
};

struct IndexPastShared : Base {
  __device__ void operator()(int64_t block) const {
    __shared__ int tile[kWidth];
    int* slots = tile;
    slots[threadIdx.x + (mended ? 0 : 1)] = in[Place(block)];  // IndexPastShared
    __syncthreads();
    out[Place(block)] = tile[1];
  }
};

struct MisalignedVector : Base {
  DeviceSpan<const float> values;
  __device__ void operator()(int64_t i) const {
    const auto* vectors = reinterpret_cast<const float4*>(&values[mended ? 4 : 1]);
    const float4 vector = vectors[i];  // MisalignedVector
    out[i] = static_cast<int>(vector.x + vector.w);
  }
};

struct Nothing {
  __device__ void operator()(int64_t /*i*/) const {}
};

}  // namespace

void ChangeOrder(Stream& stream) { ForEach(stream, 1, Nothing{}); }

void Run(Stream& stream, Bug bug, bool mended) {
  std::vector<int> host(kCount, 3);
  Buffer<int> in = stream.ToDevice(host);
  Buffer<int> out = stream.AllocateZeros<int>(kCount);
  Base base{.mended = mended, .in = in, .out = out};
  const int one = mended ? 0 : 1;
  switch (bug) {
    case Bug::kNoBarrierAfterLoad:
      return ForEachBlock(stream, kBlocks, NoBarrierAfterLoad{base});
    case Bug::kNoBarrierBeforeReuse:
      return ForEachBlock(stream, kBlocks, NoBarrierBeforeReuse{base});
    case Bug::kNoWarpSync:
      return ForEachBlock(stream, kBlocks, NoWarpSync{base});
    case Bug::kPlainAddOnShared:
      return ForEachBlock(stream, kBlocks, PlainAddOnShared{base});
    case Bug::kPlainAddAcrossBlocks:
      return ForEachBlock(stream, kBlocks, PlainAddAcrossBlocks{base});
    case Bug::kPlainAddAcrossElements:
      return ForEach(stream, kCount, PlainAddAcrossElements{base});
    case Bug::kReadOfAtomicSum:
      return ForEachBlock(stream, kBlocks, ReadOfAtomicSum{base});
    case Bug::kResetOfSharedSum:
      return ForEachBlock(stream, kBlocks, ResetOfSharedSum{base});
    case Bug::kResetOfDeviceSum:
      return ForEach(stream, kCount, ResetOfDeviceSum{base});
    case Bug::kReadAfterShuffle:
      return ForEachBlock(stream, kBlocks, ReadAfterShuffle{base});
    case Bug::kUnwrittenShared:
      return ForEachBlock(stream, kBlocks, UnwrittenShared{base});
    case Bug::kUnwrittenDevice: {
      Buffer<int> partly = stream.Allocate<int>(kCount);
      stream.CopyOnDevice(in.span().subspan(0, kCount - one), partly.span());
      base.in = partly;
      return ForEach(stream, kCount, Copy{base});
    }
    case Bug::kHostPointer:
      if (!mended) base.in = {host.data(), kCount};
      return ForEach(stream, kCount, Copy{base});
    case Bug::kIndexPastBuffer:
      return ForEach(stream, kCount, Copy{base, one});
    case Bug::kIndexBeforeBuffer:
      return ForEach(stream, kCount, Fill{base, -one});
    case Bug::kFreedBuffer:
      if (!mended) out = stream.AllocateZeros<int>(kCount);
      return ForEach(stream, kCount, Fill{base});
    case Bug::kReturnBeforeBarrier:
      return ForEachBlock(stream, kBlocks, ReturnBeforeBarrier{base});
    case Bug::kDifferentBarriers:
      return ForEachBlock(stream, kBlocks, DifferentBarriers{base});
    case Bug::kDivergentShuffle:
      return ForEachBlock(stream, kBlocks, DivergentShuffle{base});
    case Bug::kHostReadsDevice: {
      const int value = mended ? host[0] : base.in[0];  // HostReadsDevice
      return ForEach(stream, value, Fill{base});
    }
    case Bug::kIndexPastShared:
      return ForEachBlock(stream, kBlocks, IndexPastShared{base});
    case Bug::kMisalignedVector: {
      const Buffer<float> values = stream.AllocateZeros<float>(kCount);
      return ForEach(stream, 8, MisalignedVector{base, values});
    }
  }
}

}  // namespace hearth::planted

// NOLINTEND(*-avoid-c-arrays)
