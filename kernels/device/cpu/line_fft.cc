#include <array>
#include <cstdint>
#include <numbers>
#include <span>

#include "kernels/device/cpu/line_plan.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/device/cpu/line_fft.cc"
#include "hwy/foreach_target.h"
#include "hwy/highway.h"
#include "kernels/device/cpu/line_fft-inl.h"

HWY_BEFORE_NAMESPACE();
namespace hearth::cpu::HWY_NAMESPACE {
namespace {

HWY_INLINE Point Plus(Point a, Point b) { return {a.re + b.re, a.im + b.im}; }
HWY_INLINE Point Minus(Point a, Point b) { return {a.re - b.re, a.im - b.im}; }
HWY_INLINE Point PlusI(Point a, Point b) { return {a.re - b.im, a.im + b.re}; }   // a + i b
HWY_INLINE Point MinusI(Point a, Point b) { return {a.re + b.im, a.im - b.re}; }  // a - i b

// a + scale b
HWY_INLINE Point PlusScaled(Point a, float scale, Point b) {
  const Vector factor = hn::Set(Tag(), scale);
  return {hn::MulAdd(factor, b.re, a.re), hn::MulAdd(factor, b.im, a.im)};
}

HWY_INLINE Point Times(Point a, const Complex& b) {
  const Vector re = hn::Set(Tag(), b.re);
  const Vector im = hn::Set(Tag(), b.im);
  return {hn::NegMulAdd(a.im, im, a.re * re), hn::MulAdd(a.im, re, a.re * im)};
}

HWY_INLINE std::array<Point, 4> Butterfly4(Point a, Point b, Point c, Point d) {
  const Point even_sum = Plus(a, c);
  const Point even_gap = Minus(a, c);
  const Point odd_sum = Plus(b, d);
  const Point odd_gap = Minus(b, d);
  return {Plus(even_sum, odd_sum), PlusI(even_gap, odd_gap), Minus(even_sum, odd_sum),
          MinusI(even_gap, odd_gap)};
}

HWY_INLINE std::array<Point, 8> Butterfly8(const std::array<Point, 8>& a) {
  constexpr float kRootHalf = std::numbers::sqrt2_v<float> / 2;
  const std::array<Point, 4> even = Butterfly4(a[0], a[2], a[4], a[6]);
  const std::array<Point, 4> odd = Butterfly4(a[1], a[3], a[5], a[7]);
  const Point first = PlusI(odd[1], odd[1]);
  const Point third = MinusI(odd[3], odd[3]);
  return {Plus(even[0], odd[0]),   PlusScaled(even[1], kRootHalf, first),
          PlusI(even[2], odd[2]),  PlusScaled(even[3], -kRootHalf, third),
          Minus(even[0], odd[0]),  PlusScaled(even[1], -kRootHalf, first),
          MinusI(even[2], odd[2]), PlusScaled(even[3], kRootHalf, third)};
}

// Terms r and Radix - r share a cosine and have opposite sines.
template <size_t Radix>
HWY_INLINE std::array<Point, Radix> OddButterfly(const std::array<Point, Radix>& a,
                                                 const Complex* roots) {
  std::array<Point, Radix> result;
  result[0] = a[0];
#pragma GCC unroll 4
  for (size_t k = 1; k <= Radix / 2; ++k) {
    Point cosines = a[0];
    Point sines = {hn::Zero(Tag()), hn::Zero(Tag())};
#pragma GCC unroll 4
    for (size_t r = 1; r <= Radix / 2; ++r) {
      const Complex& root = roots[k * r % Radix];
      cosines = PlusScaled(cosines, root.re, Plus(a[r], a[Radix - r]));
      sines = PlusScaled(sines, root.im, Minus(a[r], a[Radix - r]));
    }
    result[0] = Plus(result[0], Plus(a[k], a[Radix - k]));
    result[k] = PlusI(cosines, sines);
    result[Radix - k] = MinusI(cosines, sines);
  }
  return result;
}

template <size_t Radix, bool Twiddled>
HWY_INLINE void Join(Point* points, int64_t span, const Complex* twiddles, const Complex* roots) {
  std::array<Point, Radix> a;
#pragma GCC unroll 8
  for (size_t r = 0; r < Radix; ++r) {
    const Point point = {points[r * span].re, points[r * span].im};
    a[r] = Twiddled && r > 0 ? Times(point, twiddles[r]) : point;
  }
  if constexpr (Radix == 2) {
    a = {Plus(a[0], a[1]), Minus(a[0], a[1])};
  } else if constexpr (Radix == 4) {
    a = Butterfly4(a[0], a[1], a[2], a[3]);
  } else if constexpr (Radix == 8) {
    a = Butterfly8(a);
  } else {
    a = OddButterfly(a, roots);
  }
#pragma GCC unroll 8
  for (size_t r = 0; r < Radix; ++r) {
    points[r * span].re = a[r].re;
    points[r * span].im = a[r].im;
  }
}

template <size_t Radix>
HWY_NOINLINE void RunStage(const LinePlan::Stage& stage, Point* line, int length) {
  const int64_t span = stage.span;
  const Complex* twiddles = stage.twiddles.data();
  const Complex* roots = stage.roots.data();
  for (Point* group = line; group < line + length; group += Radix * span) {
    Join<Radix, false>(group, span, twiddles, roots);
    for (int64_t k = 1; k < span; ++k) {
      Join<Radix, true>(group + k, span, twiddles + k * Radix, roots);
    }
  }
}

inline void RunStages(std::span<const LinePlan::Stage> stages, Point* line, int length) {
  for (const LinePlan::Stage& stage : stages) {
    if (stage.radix == 2) RunStage<2>(stage, line, length);
    if (stage.radix == 3) RunStage<3>(stage, line, length);
    if (stage.radix == 4) RunStage<4>(stage, line, length);
    if (stage.radix == 5) RunStage<5>(stage, line, length);
    if (stage.radix == 7) RunStage<7>(stage, line, length);
    if (stage.radix == 8) RunStage<8>(stage, line, length);
  }
}

}  // namespace

// A long line has its early stages done a block at a time, inside the first cache.
void TransformLines(const LinePlan& plan, Point* line) {
  constexpr int kBlockPoints = 28672 / sizeof(Point);
  const std::span<const LinePlan::Stage> stages = plan.stages;
  size_t early = stages.size();
  int block = plan.length;
  while (block > kBlockPoints) block = stages[--early].span;
  for (int first = 0; first < plan.length; first += block) {
    RunStages(stages.first(early), line + first, block);
  }
  RunStages(stages.subspan(early), line, plan.length);
}

}  // namespace hearth::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
