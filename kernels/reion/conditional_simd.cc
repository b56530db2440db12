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

// A cell's work is one chain of over 100 cycles, and a processor overlaps too few of them by
// itself. Each stage therefore runs over a block of cells before the next begins.
constexpr int kBlock = 4 * kSumLanes;
using Block = std::array<float, kBlock>;

HWY_INLINE Vector Overdensity(const GridLookUp& look_up, const float* density) {
  return hn::Mul(Splat(look_up.growth), hn::Max(hn::LoadU(Tag(), density), Splat(-1)));
}

HWY_INLINE void Locate(const GridLookUp& look_up, const float* density, int count, Block& work) {
  for (int i = 0; i < count; i += kWidth) {
    const Vector depth = hn::Sub(Splat(look_up.table.top), Overdensity(look_up, density + i));
    const Vector square = hn::Mul(Splat(look_up.table.stretch), hn::Max(depth, Splat(0)));
    hn::Store(hn::Min(hn::Sqrt(square), Splat(ConditionalTable::kLastPosition)), Tag(), &work[i]);
  }
}

HWY_INLINE void Interpolate(const ConditionalTable& table, int count, Block& work) {
  for (int i = 0; i < count; i += kWidth) {
    const Vector position = hn::Load(Tag(), &work[i]);
    const Integers piece = hn::ConvertTo(IntegerTag(), position);
    const Vector t = hn::Sub(position, hn::ConvertTo(Tag(), piece));
    Vector power = Step(Pick(table.cubic[2], piece), t, Pick(table.cubic[3], piece));
    power = Step(Pick(table.cubic[1], piece), t, power);
    power = Step(Pick(table.cubic[0], piece), t, power);
    hn::Store(hn::Min(hn::Max(power, Splat(-kExp2Limit)), Splat(kExp2Limit)), Tag(), &work[i]);
  }
}

// Exp2, of exponents that are within its limit.
HWY_INLINE void Exponentiate(int count, Block& work) {
  const IntegerTag integers;
  for (int i = 0; i < count; i += kWidth) {
    const Vector x = hn::Load(Tag(), &work[i]);
    const Vector shifted = hn::Add(x, Splat(kFloatRounder));
    const Vector r = hn::Sub(x, hn::Sub(shifted, Splat(kFloatRounder)));
    Vector mantissa = Step(Splat(kExp2Fourth), r, Splat(kExp2Fifth));
    mantissa = Step(Splat(kExp2Third), r, mantissa);
    mantissa = Step(Splat(kExp2Second), r, mantissa);
    mantissa = Step(Splat(kExp2First), r, mantissa);
    mantissa = Step(Splat(1), r, mantissa);
    const Integers bits =
        hn::Add(hn::BitCast(integers, mantissa), hn::ShiftLeft<23>(hn::BitCast(integers, shifted)));
    hn::Store(hn::BitCast(Tag(), bits), Tag(), &work[i]);
  }
}

GridTotal LookUpPiece(const GridLookUp& shared, const float* density, float* out, int64_t count) {
  const GridLookUp look_up = shared;  // Stores to `out` cannot change a copy.
  const ConditionalTable& table = look_up.table;
  const Tag tag;
  Lanes lanes;
  Vector largest = hn::Zero(tag);
  const int64_t whole = count - count % kWidth;
  for (int64_t first = 0; first < whole; first += kBlock) {
    const int size = static_cast<int>(std::min<int64_t>(kBlock, whole - first));
    HWY_ALIGN Block work;
    Locate(look_up, density + first, size, work);
    Interpolate(table, size, work);
    Exponentiate(size, work);
    for (int i = 0; i < size; i += kWidth) {
      const Vector delta = Overdensity(look_up, density + first + i);
      Vector value = hn::IfThenElse(hn::Gt(delta, Splat(table.top)), Splat(table.saturated),
                                    hn::Load(tag, &work[i]));
      float* sum = &lanes.sum[i % kSumLanes];
      hn::Store(hn::Add(hn::Load(tag, sum), value), tag, sum);
      largest = hn::Max(largest, value);
      if (look_up.times_density) value = hn::Mul(value, hn::Add(Splat(1), delta));
      if (out != nullptr) hn::StoreU(value, tag, out + first + i);
    }
  }
  lanes.largest = hn::GetLane(hn::MaxOfLanes(tag, largest));
  for (int64_t cell = whole; cell < count; ++cell) {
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
