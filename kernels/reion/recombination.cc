#include "kernels/reion/recombination.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>
#include <utility>

#include "kernels/reion/gauss_legendre.h"

namespace hearth::reion {
namespace {

constexpr double kCaseB = 2.59e-13;  // In cm^3/s, at 1e4 K.
constexpr int kColumns = RecombinationRates::kColumns;

// The nodes in ln y, where y is the density over its mean, from y = 0.01 to 200. Shielding depends
// on y / Gamma^(2/3), so with this step a column moves it by two whole nodes, and one list of its
// values serves a row.
constexpr int kNodes = 121;
constexpr double kLeastDensity = 0.01;
constexpr double kNodeStep = RecombinationRates::kLogRateStep / 3;
constexpr int kShift = 2;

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

// The distribution of y by volume (Miralda-Escudé, Haehnelt & Rees 2000), not normalised.
class Clumps {
 public:
  explicit Clumps(double redshift) : width_(2 * 7.61 / (3 * (1 + redshift))) {
    static const UnitSpline centres(
        2, {0.558, 0.599, 0.611, 0.769, 0.868, 0.930, 0.964, 0.983, 0.993, 0.998, 0.999, 1});
    static const UnitSpline powers(2, {-2.23, -2.35, -2.48, -2.49, -2.50});
    centre_ = centres(redshift);
    power_ = powers(redshift);
  }

  // y^moment, times the share of the volume per unit of ln y.
  double Moment(double log_y, int moment) const {
    const double offset = (std::exp(-2 * log_y / 3) - centre_) / width_;
    return std::exp((power_ + 1 + moment) * log_y - offset * offset / 2);
  }

  double Volume() const {
    double volume = 0;
    const auto add = [&](double log_y, double share) { volume += share * Moment(log_y, 0); };
    ForEachGaussNode(-5, -1, 0.5, add);
    ForEachGaussNode(-1, 1, 0.25, add);
    ForEachGaussNode(1, 17, 1, add);
    return volume;
  }

 private:
  double width_;
  double centre_;
  double power_;
};

// 21cmFAST normalises the distribution at whole redshifts, and interpolates.
UnitSpline Normalisation() {
  constexpr int kFirst = 2;
  std::vector<double> values(60);
  for (size_t i = 0; i < values.size(); ++i) values[i] = 1 / Clumps(kFirst + i).Volume();
  return {kFirst, values};
}

// The share of the background that reaches gas at 2^log_u times the density at which it shields
// itself (Rahmati et al. 2013, MNRAS 430, 2427).
float Transmission(float log_u) {
  return 0.98f * Pow(1 + Exp2(1.64f * log_u), -2.28f) + 0.02f * Pow(1 + Exp2(log_u), -0.84f);
}

// The trapezoidal rule, with Gregory's corrections at the upper end. The lower end adds nothing.
double NodeWeight(int node) {
  constexpr std::array<double, 3> kFromTheEnd = {3.0 / 8, 7.0 / 6, 23.0 / 24};
  const int from_end = kNodes - 1 - node;
  return kNodeStep * (from_end < 3 ? kFromTheEnd[from_end] : 1);
}

// From the last column to the first, the integral of y^2 x^2 by volume, where x is the ionised
// fraction in equilibrium. `electrons` is their mean density in fully ionised gas, in 1/cm^3.
std::array<float, kColumns> IonisedClumping(double redshift, double electrons) {
  // Element kShift column + node.
  std::array<float, kShift*(kColumns - 1) + kNodes> opacity;
  const double greatest_log_rate =
      RecombinationRates::kLeastLogRate + (kColumns - 1) * RecombinationRates::kLogRateStep;
  const auto least_log_u =
      static_cast<float>(std::log2(kLeastDensity * std::pow((1 + redshift) / 10, 3) / 26.7) -
                         std::numbers::log2e * 2 * greatest_log_rate / 3);
  constexpr auto kStep = static_cast<float>(std::numbers::log2e * kNodeStep);
  for (int i = 0; i < static_cast<int>(opacity.size()); ++i) {
    opacity[i] = 1 / Transmission(least_log_u + kStep * static_cast<float>(i));
  }

  std::array<float, kColumns> slowness;  // Recombinations per ionisation at y = 1, unshielded.
  for (int column = 0; column < kColumns; ++column) {
    const double log_rate = greatest_log_rate - column * RecombinationRates::kLogRateStep;
    slowness[column] = static_cast<float>(1e12 * kCaseB * electrons * std::exp(-log_rate));
  }

  const Clumps clumps(redshift);
  std::array<float, kColumns> sums = {};
  for (int node = 0; node < kNodes; ++node) {
    const double log_y = std::log(kLeastDensity) + node * kNodeStep;
    const auto weight = static_cast<float>(NodeWeight(node) * clumps.Moment(log_y, 2));
    if (weight < 1e-20f) continue;
    const auto y = static_cast<float>(std::exp(log_y));
    for (int column = 0; column < kColumns; ++column) {
      const float a = y * slowness[column] * opacity[kShift * column + node];
      const float x = 2 / (1 + std::sqrt(1 + 4 * a));  // The root of 1 - x = a x^2.
      sums[column] += weight * x * x;
    }
  }
  return sums;
}

}  // namespace

std::vector<float> TabulateRecombinations(const Cosmology& cosmology) {
  const UnitSpline normalisation = Normalisation();
  const double helium = cosmology.parameters().helium_fraction;
  std::vector<float> table;
  table.reserve(RecombinationRates::kRedshifts * kColumns);
  for (int row = 0; row < RecombinationRates::kRedshifts; ++row) {
    const double redshift = row * RecombinationRates::kRedshiftStep;
    const double hydrogen = cosmology.hydrogen_number_density() * std::pow(1 + redshift, 3);
    const auto scale = static_cast<float>(1e15 * kCaseB * hydrogen * normalisation(redshift));
    const auto sums = IonisedClumping(redshift, hydrogen * (1 + helium / (4 - 3 * helium)));
    for (int column = kColumns - 1; column >= 0; --column)
      table.push_back(Log2(scale * sums[column]));
  }
  return table;
}

}  // namespace hearth::reion
