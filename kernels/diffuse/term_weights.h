#ifndef KERNELS_DIFFUSE_TERM_WEIGHTS_H_
#define KERNELS_DIFFUSE_TERM_WEIGHTS_H_

// What the two forms of AddGrid share.

#include <array>
#include <vector>

#include "kernels/diffuse/spectrum.h"

namespace hearth::diffuse {

// A GridTerm's factor, in single precision.
struct TermWeights {
  static constexpr int kMostGaussians = FormFactor::kMostTerms + 1;

  // s = (xh h, yh h + yk k, zh h + zk k + zl l). In an oblique cell this loses fewer digits than
  // the metric would.
  float xh, yh, yk, zh, zk, zl;

  // The weight is 0 beyond either of these.
  Miller limits;
  float most_s_squared;

  // Elsewhere it is constant + the sum of height 2^(decay |s|^2), times the axes' factors.
  float constant;
  int gaussians;
  std::array<float, kMostGaussians> height;
  std::array<float, kMostGaussians> decay;

  static TermWeights For(const Cell& cell, const GridTerm& term);
};

// The parts of the layout's columns that reach inside `d_min`.
std::vector<SpectrumColumn> ColumnsWithin(const SpectrumLayout& layout, double d_min);

}  // namespace hearth::diffuse

#endif  // KERNELS_DIFFUSE_TERM_WEIGHTS_H_
