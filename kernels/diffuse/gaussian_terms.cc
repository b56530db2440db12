// Prony's method. At equal steps of |s|^2 a form factor is the sum of a x^k, with x = exp(-b step),
// so its values are the moments of weights a at nodes x. Gauss's rule of n points for those weights
// has the same first 2n moments.

#include "kernels/diffuse/gaussian_terms.h"

#include <algorithm>
#include <cmath>

namespace hearth::diffuse {
namespace {

using Terms = std::vector<GaussianTerm>;

// The monic polynomial of a given degree that is orthogonal to all lower ones under the weights.
class OrthogonalPolynomial {
 public:
  struct Point {
    double value;
    double slope;
  };

  OrthogonalPolynomial(const Terms& terms, const std::vector<double>& nodes, int degree) {
    double last_norm = 1;
    for (int k = 0; k < degree; ++k) {
      double norm = 0;
      double moment = 0;
      for (size_t i = 0; i < nodes.size(); ++i) {
        const double value = At(nodes[i]).value;
        norm += terms[i].a * value * value;
        moment += terms[i].a * value * value * nodes[i];
      }
      steps_.push_back({.centre = moment / norm, .ratio = norm / last_norm});
      last_norm = norm;
    }
  }

  Point At(double x) const {
    Point before = {0, 0};
    Point now = {1, 0};
    for (const Step& step : steps_) {
      const Point next = {(x - step.centre) * now.value - step.ratio * before.value,
                          (x - step.centre) * now.slope - step.ratio * before.slope + now.value};
      before = now;
      now = next;
    }
    return now;
  }

  // If all are real and below 2, Newton's method finds them in falling order.
  std::vector<double> Roots() const {
    std::vector<double> roots;
    while (roots.size() < steps_.size()) {
      double x = 2;
      for (int iteration = 0; iteration < 100; ++iteration) {
        Point point = At(x);
        for (const double root : roots) point.slope -= point.value / (x - root);
        const double step = point.value / point.slope;
        x -= step;
        if (!(std::fabs(step) > 1e-14)) break;
      }
      roots.push_back(x);
    }
    return roots;
  }

 private:
  struct Step {
    double centre;
    double ratio;
  };

  std::vector<Step> steps_;
};

// `last` is the greatest |s|^2 / 4. Weights of mixed sign can lead to NaN.
Terms Interpolate(const Terms& terms, int count, double last) {
  const double step = last / (2 * count - 1);
  std::vector<double> nodes;
  for (const GaussianTerm& term : terms) nodes.push_back(std::exp(-term.b * step));
  const std::vector<double> roots = OrthogonalPolynomial(terms, nodes, count).Roots();
  Terms fewer;
  for (int j = 0; j < count; ++j) {
    double a = 0;
    for (size_t i = 0; i < nodes.size(); ++i) {
      double share = terms[i].a;
      for (int other = 0; other < count; ++other) {
        if (other != j) share *= (nodes[i] - roots[other]) / (roots[j] - roots[other]);
      }
      a += share;
    }
    fewer.push_back({.a = a, .b = -std::log(roots[j]) / step});
  }
  return fewer;
}

double Sum(const Terms& terms, double at) {
  double sum = 0;
  for (const GaussianTerm& term : terms) sum += term.a * std::exp(-term.b * at);
  return sum;
}

bool Follows(const Terms& fewer, const Terms& terms, double last) {
  // A term that grows with s would need more blur.
  constexpr double kLeastB = -1;
  if (!std::ranges::all_of(fewer, [](const GaussianTerm& term) { return term.b > kLeastB; })) {
    return false;
  }
  // The error peaks between the first two steps, so the samples crowd there.
  constexpr int kSamples = 24;
  for (int i = 0; i <= kSamples; ++i) {
    const double at = last * i * i / (kSamples * kSamples);
    const double exact = Sum(terms, at);
    if (!(std::fabs(Sum(fewer, at) - exact) <= 0.9 * kTermsTolerance * std::fabs(exact))) {
      return false;
    }
  }
  return true;
}

}  // namespace

Terms FewestTerms(const FormFactor& factor, double d_min) {
  Terms terms = {{.a = factor.c}};
  for (int i = 0; i < factor.terms; ++i) terms.push_back({factor.a[i], factor.b[i]});
  std::erase_if(terms, [](const GaussianTerm& term) { return term.a == 0; });
  const double last = 1 / (4 * d_min * d_min);
  for (int count = 1; count < std::ssize(terms); ++count) {
    const Terms fewer = Interpolate(terms, count, last);
    if (Follows(fewer, terms, last)) terms = fewer;
  }
  std::ranges::sort(terms, std::ranges::greater(), &GaussianTerm::b);
  return terms;
}

}  // namespace hearth::diffuse
