#include <cmath>
#include <cstring>

#include "kernels/device/launch.cuh"
#include "kernels/device/math.h"
#include "kernels/device/reduce.cuh"
#include "tests/kernels/device/sample_kernels.h"

namespace hearth::samples {
namespace {

struct AddIndexKernel {
  DeviceSpan<int64_t> values;
  __host__ __device__ void operator()(int64_t i) const { values[i] += i; }
};

struct LogAndExpKernel {
  DeviceSpan<const double> values;
  DeviceSpan<LogAndExp> results;
  __host__ __device__ void operator()(int64_t i) const {
    results[i] = {Log(values[i]), Exp(values[i])};
  }
};

struct AddValue {
  DeviceSpan<const double> values;
  __host__ __device__ void operator()(int64_t i, double& sum) const { sum += values[i]; }
};

struct AddToSummary {
  DeviceSpan<const double> values;
  __host__ __device__ void operator()(int64_t i, Summary& sum) const {
    Summary one{.count = 1, .least = values[i], .most = values[i]};
    for (int k = 0; k < 27; ++k) one.multiples[k] = (k + 1) * values[i];
    sum += one;
  }
};

struct SumOthersPlainly {
  DeviceSpan<int64_t> rows;
  __host__ __device__ void operator()(int64_t row) const {
    int64_t total = 0;
    for (int64_t i = row * kLanes; i < (row + 1) * kLanes; ++i) total += rows[i];
    for (int64_t i = row * kLanes; i < (row + 1) * kLanes; ++i) rows[i] = total - rows[i];
  }
};

struct ScanRowPlainly {
  DeviceSpan<int32_t> rows;
  __host__ __device__ void operator()(int64_t row) const {
    for (int64_t i = row * 32 + 1; i < (row + 1) * 32; ++i) rows[i] += rows[i - 1];
  }
};

#ifdef HEARTH_SIMT

struct SumOthersInBlock {
  static constexpr int kThreads = kLanes;
  DeviceSpan<int64_t> rows;
  int rounds;
  __device__ void operator()(int64_t row) const {
    int64_t& value = rows[row * kLanes + threadIdx.x];
    for (int round = 0; round < rounds; ++round) value = BlockSum(value) - value;
  }
};

// A warp to a row. The last block may have idle warps.
struct ScanRowsInWarps {
  static constexpr int kThreads = 96;
  DeviceSpan<int32_t> rows;
  __device__ void operator()(int64_t block) const {
    const int64_t i = block * kThreads + threadIdx.x;
    if (i >= rows.size()) return;
    int32_t sum = rows[i];
    for (unsigned distance = 1; distance < 32; distance *= 2) {
      const int32_t before = __shfl_up_sync(0xffffffff, sum, distance);
      if (threadIdx.x % 32 >= distance) sum += before;
    }
    rows[i] = sum;
  }
};

#endif  // HEARTH_SIMT

struct FillPadded {
  DeviceSpan<const int16_t> rows;
  int64_t width;  // A run-time value, so that the library's functions are really called.
  DeviceSpan<Padded> out;
  __host__ __device__ void operator()(int64_t i) const {
    out[i].tag = static_cast<int8_t>(i);
    out[i].root = std::sqrt(static_cast<double>(i));
    memset(out[i].copied.data(), 0, width * sizeof(int16_t));
    memcpy(out[i].copied.data(), &rows[i * width], width * sizeof(int16_t));
  }
};

struct MovePadded {
  DeviceSpan<const Padded> from;
  DeviceSpan<Padded> to;
  __host__ __device__ void operator()(int64_t i) const {
    Padded element = from[i];
    element.copied[40] = from[i].copied[40];
    to[i] = element;
  }
};

}  // namespace

void AddIndex(Stream& stream, DeviceSpan<int64_t> values, int64_t cost) {
  ForEach(stream, values.size(), AddIndexKernel{values}, cost);
}

Buffer<LogAndExp> TakeLogAndExp(Stream& stream, DeviceSpan<const double> values) {
  Buffer<LogAndExp> results = stream.Allocate<LogAndExp>(values.size());
  ForEach(stream, values.size(), LogAndExpKernel{values, results});
  return results;
}

Buffer<double> SumValues(Stream& stream, DeviceSpan<const double> values) {
  return Sum<double>(stream, values.size(), AddValue{values});
}

Buffer<Summary> Summarize(Stream& stream, DeviceSpan<const double> values,
                          DeviceSpan<const int32_t> starts) {
  return SumSegments<Summary>(stream, starts, values.size(), AddToSummary{values});
}

void SumOthers(Stream& stream, DeviceSpan<int64_t> rows, int rounds) {
#ifdef HEARTH_SIMT
  if (stream.kind() != DeviceKind::kCpu) {
    return ForEachBlock(stream, rows.size() / kLanes, SumOthersInBlock{rows, rounds});
  }
#endif
  for (int round = 0; round < rounds; ++round) {
    ForEach(stream, rows.size() / kLanes, SumOthersPlainly{rows});
  }
}

void ScanRows(Stream& stream, DeviceSpan<int32_t> rows) {
#ifdef HEARTH_SIMT
  if (stream.kind() != DeviceKind::kCpu) {
    return ForEachBlock(stream, rows.size() / ScanRowsInWarps::kThreads + 1, ScanRowsInWarps{rows});
  }
#endif
  ForEach(stream, rows.size() / 32, ScanRowPlainly{rows});
}

Buffer<Padded> BuildPadded(Stream& stream, DeviceSpan<const int16_t> rows) {
  constexpr int64_t kWidth = 41;
  Buffer<Padded> built = stream.Allocate<Padded>(rows.size() / kWidth);
  Buffer<Padded> moved = stream.Allocate<Padded>(built.size());
  ForEach(stream, built.size(), FillPadded{rows, kWidth, built});
  ForEach(stream, built.size(), MovePadded{built, moved});
  return moved;
}

}  // namespace hearth::samples
