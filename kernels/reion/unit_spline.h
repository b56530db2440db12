#ifndef KERNELS_REION_UNIT_SPLINE_H_
#define KERNELS_REION_UNIT_SPLINE_H_

#include <algorithm>
#include <utility>
#include <vector>

namespace hearth::reion {

// The natural cubic spline through two or more values at first, first + 1, and so on. It is
// constant beyond them.
class UnitSpline {
 public:
  UnitSpline(double first, std::vector<double> values)
      : first_(first), values_(std::move(values)), bends_(values_.size(), 0.0) {
    std::vector<double> carry(values_.size(), 0.0);
    for (size_t i = 1; i + 1 < values_.size(); ++i) {
      carry[i] = 1 / (4 - carry[i - 1]);
      bends_[i] = (values_[i + 1] - 2 * values_[i] + values_[i - 1] - bends_[i - 1]) * carry[i];
    }
    for (size_t i = values_.size() - 2; i > 0; --i) bends_[i] -= carry[i] * bends_[i + 1];
  }

  double operator()(double x) const {
    const double position = std::clamp(x - first_, 0.0, static_cast<double>(values_.size() - 1));
    const size_t i = std::min(static_cast<size_t>(position), values_.size() - 2);
    const double t = position - static_cast<double>(i);
    const double s = 1 - t;
    return s * (values_[i] + (s * s - 1) * bends_[i]) +
           t * (values_[i + 1] + (t * t - 1) * bends_[i + 1]);
  }

 private:
  double first_;
  std::vector<double> values_;
  std::vector<double> bends_;  // A sixth of the second derivative.
};

}  // namespace hearth::reion

#endif  // KERNELS_REION_UNIT_SPLINE_H_
