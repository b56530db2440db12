#include "kernels/merge/statistics.h"

#include <array>
#include <cmath>

namespace hearth::merge {
namespace {

// The sum of squared deviations from the mean, or 0 if it is lost in rounding.
double Scatter(double n, double sum, double sum_of_squares) {
  const double scatter = sum_of_squares - sum * sum / n;
  return scatter > 1e-12 * sum_of_squares ? scatter : 0;
}

// The 99% quantile of Student's distribution, to 1 part in 10^3. Past the table it is the series
// 26.7.5 of Abramowitz and Stegun.
double StudentQuantile(double degrees_of_freedom) {
  constexpr std::array kTable = {31.821, 6.965, 4.541, 3.747, 3.365, 3.143};
  if (degrees_of_freedom <= kTable.size()) return kTable[static_cast<int>(degrees_of_freedom) - 1];
  constexpr double kZ = 2.326348;
  constexpr double kZ2 = kZ * kZ;
  constexpr double kFirst = (kZ2 + 1) / 4;
  constexpr double kSecond = ((5 * kZ2 + 16) * kZ2 + 3) / 96;
  constexpr double kThird = (((3 * kZ2 + 19) * kZ2 + 17) * kZ2 - 15) / 384;
  const double x = 1 / degrees_of_freedom;
  return kZ * (1 + x * (kFirst + x * (kSecond + x * kThird)));
}

}  // namespace

std::optional<double> Ratio(double numerator, double denominator) {
  if (denominator > 0) return numerator / denominator;
  return std::nullopt;
}

std::optional<double> CorrelationSums::Correlation() const {
  if (n < 2) return std::nullopt;
  return Ratio(xy - x * y / n, std::sqrt(Scatter(n, x, xx) * Scatter(n, y, yy)));
}

std::optional<double> SigmaTauSums::Correlation() const {
  if (n < 2) return std::nullopt;
  const double total = Scatter(n, y, yy) / (n - 1);
  return Ratio(total - error / n, total + error / n);
}

std::optional<double> CcStar(double cc_half) {
  if (cc_half < 0) return std::nullopt;
  return std::sqrt(2 * cc_half / (1 + cc_half));
}

std::optional<bool> IsSignificant(double correlation, double pairs) {
  if (pairs < 3) return std::nullopt;
  const double t = StudentQuantile(pairs - 2);
  return correlation > t / std::sqrt(pairs - 2 + t * t);
}

}  // namespace hearth::merge
