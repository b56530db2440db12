// Transforms as many lines at once as a vector has lanes. Highway includes it once for each target.

#include <array>

#include "kernels/device/cpu/line_plan.h"

#if defined(KERNELS_DEVICE_CPU_LINE_FFT_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef KERNELS_DEVICE_CPU_LINE_FFT_INL_H_
#undef KERNELS_DEVICE_CPU_LINE_FFT_INL_H_
#else
#define KERNELS_DEVICE_CPU_LINE_FFT_INL_H_
#endif

#include "hwy/highway.h"

HWY_BEFORE_NAMESPACE();
namespace hearth::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

using Tag = hn::CappedTag<float, 16>;
using Vector = hn::Vec<Tag>;
inline constexpr int kWidth = static_cast<int>(hn::MaxLanes(Tag()));

using Square = std::array<Vector, kWidth>;

HWY_INLINE void TransposeSquare([[maybe_unused]] Square& rows) {
#if HWY_TARGET != HWY_SCALAR
#pragma GCC unroll 4
  for (int round = 1; round < kWidth; round *= 2) {
    Square next;
#pragma GCC unroll 8
    for (size_t i = 0; i < kWidth / 2; ++i) {
      next[i] = hn::ConcatEven(Tag(), rows[2 * i + 1], rows[2 * i]);
      next[i + kWidth / 2] = hn::ConcatOdd(Tag(), rows[2 * i + 1], rows[2 * i]);
    }
#pragma GCC unroll 16
    for (int i = 0; i < kWidth; ++i) rows[i] = next[i];
  }
#endif
}

// One element of each line.
struct Point {
  Vector re;
  Vector im;
};

// Element j starts at line[plan.slot[j]].
void TransformLines(const LinePlan& plan, Point* line);

}  // namespace hearth::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // KERNELS_DEVICE_CPU_LINE_FFT_INL_H_
