#ifndef KERNELS_DIFFUSE_GAUSSIAN_TERMS_H_
#define KERNELS_DIFFUSE_GAUSSIAN_TERMS_H_

#include <vector>

#include "kernels/diffuse/scatterers.h"

namespace hearth::diffuse {

// a exp(-b |s|^2 / 4).
struct GaussianTerm {
  double a = 0;
  double b = 0;
};

// A form factor's constant is a term too.
inline constexpr int kMostGaussianTerms = FormFactor::kMostTerms + 1;

// Of a form factor, at any s within the resolution limit.
inline constexpr double kTermsTolerance = 1e-5;

// The fewest terms that follow `factor` as far as d_min, widest first. Tables are made for much
// higher resolution than a protein reaches, so three or four usually do. That also removes pairs
// which all but cancel, such as nitrogen's. There are none if the factor is zero.
std::vector<GaussianTerm> FewestTerms(const FormFactor& factor, double d_min);

}  // namespace hearth::diffuse

#endif  // KERNELS_DIFFUSE_GAUSSIAN_TERMS_H_
