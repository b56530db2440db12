#ifndef KERNELS_REION_WINDOW_SHAPE_H_
#define KERNELS_REION_WINDOW_SHAPE_H_

#include <cmath>

#include "kernels/reion/parameters.h"

namespace hearth::reion {

// The kR at which the sharp-k window ends, so that it holds the mass of a top-hat of radius R.
inline constexpr double kSharpKEdge = 1 / 0.413566994;

// The window in Fourier space, at x = kR.
inline double WindowAt(Filter filter, double x) {
  if (filter == Filter::kSharpK) return x <= kSharpKEdge ? 1 : 0;
  if (filter == Filter::kGaussian) return std::exp(-0.5 * (0.643 * x) * (0.643 * x));
  if (x < 0.01) return 1 - x * x / 10;
  return 3 * (std::sin(x) - x * std::cos(x)) / (x * x * x);
}

}  // namespace hearth::reion

#endif  // KERNELS_REION_WINDOW_SHAPE_H_
