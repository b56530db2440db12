#ifndef KERNELS_DEVICE_CPU_LINE_PLAN_H_
#define KERNELS_DEVICE_CPU_LINE_PLAN_H_

#include <memory>
#include <vector>

#include "kernels/device/fft.h"

namespace hearth::cpu {

// How to compute the sum of a[j] exp(2 pi i j k / length) in place, by decimation in time (Cooley &
// Tukey 1965).
struct LinePlan {
  // Joins `radix` neighbouring transforms of length `span`.
  struct Stage {
    int radix;
    int span;
    std::vector<Complex> roots;     // exp(2 pi i r / radix).
    std::vector<Complex> twiddles;  // [k < span][r < radix]: exp(2 pi i k r / (radix span)).
  };

  // From a pool. `length` has no prime factor above 7.
  static std::shared_ptr<const LinePlan> For(int length);

  int length;
  std::vector<int> slot;  // Where a[j] must start, for the result to come out in order.
  std::vector<Stage> stages;
};

}  // namespace hearth::cpu

#endif  // KERNELS_DEVICE_CPU_LINE_PLAN_H_
