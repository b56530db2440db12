// Highway includes this once for each target.

#if defined(KERNELS_DIFFUSE_EXP2_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef KERNELS_DIFFUSE_EXP2_INL_H_
#undef KERNELS_DIFFUSE_EXP2_INL_H_
#else
#define KERNELS_DIFFUSE_EXP2_INL_H_
#endif

#include "hwy/highway.h"

HWY_BEFORE_NAMESPACE();
namespace hearth::diffuse::HWY_NAMESPACE {

// 2^max(x, least) in each lane of floats, to a relative 3e-7, for x below 128 and `least` above
// -126. The bound keeps products clear of the subnormal numbers, which are far slower.
template <class V>
HWY_INLINE V Exp2(V x, float least) {
  namespace hn = hwy::HWY_NAMESPACE;
  const hn::DFromV<V> d;
  x = hn::Max(x, hn::Set(d, least));
  // Adding it leaves no bits for a fraction, and the integer in the lowest bits.
  const V rounder = hn::Set(d, 0x1.8p23F);
  const V shifted = x + rounder;
  const V r = x - (shifted - rounder);
  V power = hn::MulAdd(hn::Set(d, 0.0013276472F), r, hn::Set(d, 0.0096755415F));
  power = hn::MulAdd(power, r, hn::Set(d, 0.055507133F));
  power = hn::MulAdd(power, r, hn::Set(d, 0.2402212F));
  power = hn::MulAdd(power, r, hn::Set(d, 0.69314697F));
  power = hn::MulAdd(power, r, hn::Set(d, 1.0000001F));
  const hn::RebindToUnsigned<decltype(d)> bits;
  return hn::BitCast(d, hn::BitCast(bits, power) + hn::ShiftLeft<23>(hn::BitCast(bits, shifted)));
}

}  // namespace hearth::diffuse::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // KERNELS_DIFFUSE_EXP2_INL_H_
