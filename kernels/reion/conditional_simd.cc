// LookUpGrid for the CPU. It follows the shape of the sums in reduce.cuh, and so gives their bits.

#include <algorithm>
#include <array>
#include <vector>

#include "kernels/device/cpu/parallel.h"
#include "kernels/reion/conditional.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/reion/conditional_simd.cc"
#include "hwy/foreach_target.h"
#include "hwy/highway.h"

#ifndef KERNELS_REION_CONDITIONAL_SIMD_ONCE_
#define KERNELS_REION_CONDITIONAL_SIMD_ONCE_
namespace hearth::reion {
namespace {

constexpr int kSumLanes = 128;

struct Lanes {
  alignas(64) std::array<float, kSumLanes> sum = {};
  float largest = 0;

  void Add(int64_t index, const GridTotal& total) {
    sum[index % kSumLanes] += total.sum;
    largest = Max(largest, total.largest);
  }

  GridTotal Fold() {
    for (int stride = kSumLanes / 2; stride > 0; stride /= 2) {
      for (int lane = 0; lane < stride; ++lane) sum[lane] += sum[lane + stride];
    }
    return {sum[0], largest};
  }
};

}  // namespace
}  // namespace hearth::reion
#endif

HWY_BEFORE_NAMESPACE();
namespace hearth::reion::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

using Tag = hn::CappedTag<float, ConditionalTable::kPieces>;
using IntegerTag = hn::RebindToSigned<Tag>;
using Vector = hn::Vec<Tag>;
using Integers = hn::Vec<IntegerTag>;
constexpr int kWidth = hn::MaxLanes(Tag());

HWY_INLINE Vector Splat(float x) { return hn::Set(Tag(), x); }

// a + t b, rounded twice as in the plain form.
HWY_INLINE Vector Step(Vector a, Vector t, Vector b) { return hn::Add(a, hn::Mul(t, b)); }

// A permutation is several times faster than a gather.
HWY_INLINE Vector Pick(const std::array<float, ConditionalTable::kPieces>& row, Integers piece) {
  const Tag tag;
#if HWY_TARGET <= HWY_AVX3
  return hn::TableLookupLanes(hn::LoadU(tag, row.data()), hn::IndicesFromVec(tag, piece));
#elif HWY_TARGET == HWY_AVX2
  const Integers last = hn::Set(IntegerTag(), kWidth - 1);
  const auto lanes = hn::IndicesFromVec(tag, hn::And(piece, last));
  return hn::IfThenElse(hn::RebindMask(tag, hn::Gt(piece, last)),
                        hn::TableLookupLanes(hn::LoadU(tag, &row[kWidth]), lanes),
                        hn::TableLookupLanes(hn::LoadU(tag, row.data()), lanes));
#else
  return hn::GatherIndex(tag, row.data(), piece);
#endif
}

HWY_INLINE Vector VectorExp2(Vector x) {
  x = hn::Min(hn::Max(x, Splat(-kExp2Limit)), Splat(kExp2Limit));
  const Vector shifted = hn::Add(x, Splat(kFloatRounder));
  const Vector r = hn::Sub(x, hn::Sub(shifted, Splat(kFloatRounder)));
  Vector mantissa = Step(Splat(kExp2Fourth), r, Splat(kExp2Fifth));
  mantissa = Step(Splat(kExp2Third), r, mantissa);
  mantissa = Step(Splat(kExp2Second), r, mantissa);
  mantissa = Step(Splat(kExp2First), r, mantissa);
  mantissa = Step(Splat(1), r, mantissa);
  const IntegerTag integers;
  return hn::BitCast(Tag(), hn::Add(hn::BitCast(integers, mantissa),
                                    hn::ShiftLeft<23>(hn::BitCast(integers, shifted))));
}

// A cell's work is a chain of about 100 cycles, more than the processor can overlap by itself. Each
// stage therefore runs over a whole row before the next begins.
GridTotal LookUpPiece(const GridLookUp& shared, const float* density, float* out, int64_t count) {
  const GridLookUp look_up = shared;  // Stores to `out` cannot change a copy.
  const ConditionalTable& table = look_up.table;
  const Tag tag;
  Lanes lanes;
  Vector largest = hn::Zero(tag);
  int64_t row = 0;
  for (; row + kSumLanes <= count; row += kSumLanes) {
    HWY_ALIGN std::array<float, kSumLanes> deltas;
    HWY_ALIGN std::array<float, kSumLanes> work;
    for (int i = 0; i < kSumLanes; i += kWidth) {
      const Vector delta =
          hn::Mul(Splat(look_up.growth), hn::Max(hn::LoadU(tag, density + row + i), Splat(-1)));
      const Vector depth = hn::Max(hn::Sub(Splat(table.top), delta), hn::Zero(tag));
      hn::Store(delta, tag, &deltas[i]);
      hn::Store(hn::Min(hn::Sqrt(hn::Mul(Splat(table.stretch), depth)),
                        Splat(ConditionalTable::kLastPosition)),
                tag, &work[i]);
    }
    for (int i = 0; i < kSumLanes; i += kWidth) {
      const Vector position = hn::Load(tag, &work[i]);
      const Integers piece = hn::ConvertTo(IntegerTag(), position);
      const Vector t = hn::Sub(position, hn::ConvertTo(tag, piece));
      Vector power = Step(Pick(table.cubic[2], piece), t, Pick(table.cubic[3], piece));
      power = Step(Pick(table.cubic[1], piece), t, power);
      hn::Store(Step(Pick(table.cubic[0], piece), t, power), tag, &work[i]);
    }
    for (int i = 0; i < kSumLanes; i += kWidth) {
      const Vector delta = hn::Load(tag, &deltas[i]);
      Vector value = hn::IfThenElse(hn::Gt(delta, Splat(table.top)), Splat(table.saturated),
                                    VectorExp2(hn::Load(tag, &work[i])));
      hn::Store(hn::Add(hn::Load(tag, &lanes.sum[i]), value), tag, &lanes.sum[i]);
      largest = hn::Max(largest, value);
      if (look_up.times_density) value = hn::Mul(value, hn::Add(Splat(1), delta));
      if (out != nullptr) hn::StoreU(value, tag, out + row + i);
    }
  }
  lanes.largest = hn::GetLane(hn::MaxOfLanes(tag, largest));
  for (int64_t cell = row; cell < count; ++cell) {
    const float delta = look_up.Overdensity(density[cell]);
    const float value = table(delta);
    lanes.Add(cell, {value, value});
    if (out != nullptr) out[cell] = look_up.times_density ? value * (1 + delta) : value;
  }
  return lanes.Fold();
}

}  // namespace
}  // namespace hearth::reion::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace hearth::reion {

HWY_EXPORT(LookUpPiece);

Buffer<GridTotal> LookUpGridWithSimd(Stream& stream, const GridLookUp& look_up,
                                     DeviceSpan<const float> density, DeviceSpan<float> out) {
  constexpr int64_t kPiecesPerTask = 4;
  const int64_t cells = density.size();
  const int64_t pieces = std::clamp<int64_t>(cells / 4096, 1, 4096);
  Buffer<GridTotal> total = stream.Allocate<GridTotal>(1);
  std::vector<GridTotal> totals(pieces);
  ParallelFor(stream, pieces, kPiecesPerTask, [&](int64_t first, int64_t last) {
    for (int64_t piece = first; piece < last; ++piece) {
      const int64_t begin = cells * piece / pieces;
      totals[piece] = HWY_DYNAMIC_DISPATCH(LookUpPiece)(look_up, density.data() + begin,
                                                        out.empty() ? nullptr : out.data() + begin,
                                                        cells * (piece + 1) / pieces - begin);
    }
  });
  if (!stream.ok()) return total;
  Lanes lanes;
  for (int64_t piece = 0; piece < pieces; ++piece) lanes.Add(piece, totals[piece]);
  total.span()[0] = lanes.Fold();
  return total;
}

}  // namespace hearth::reion
#endif
