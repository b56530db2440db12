#ifndef KERNELS_MERGE_STATISTICS_H_
#define KERNELS_MERGE_STATISTICS_H_

// Merging statistics as sums that add from reflection to reflection and from shell to shell. A
// statistic that the sums do not define is nullopt.

#include <cstdint>
#include <optional>

#include "kernels/device/span.h"

namespace hearth::merge {

// For Pearson's correlation of x and y.
struct CorrelationSums {
  double n = 0, x = 0, y = 0, xx = 0, yy = 0, xy = 0;

  __host__ __device__ void Add(double new_x, double new_y) {
    *this += {1, new_x, new_y, new_x * new_x, new_y * new_y, new_x * new_y};
  }
  __host__ __device__ CorrelationSums& operator+=(const CorrelationSums& other) {
    n += other.n;
    x += other.x;
    y += other.y;
    xx += other.xx;
    yy += other.yy;
    xy += other.xy;
    return *this;
  }

  std::optional<double> Correlation() const;
};

// For CC1/2 by the sigma-tau method: Assmann, Brehm and Diederichs (2016), J. Appl. Cryst. 49,
// 1021.
struct SigmaTauSums {
  double n = 0, y = 0, yy = 0, error = 0;

  // An unweighted mean, and the variance of that mean.
  __host__ __device__ void Add(double mean, double variance) {
    *this += {1, mean, mean * mean, variance};
  }
  __host__ __device__ SigmaTauSums& operator+=(const SigmaTauSums& other) {
    n += other.n;
    y += other.y;
    yy += other.yy;
    error += other.error;
    return *this;
  }

  std::optional<double> Correlation() const;
};

// Over unique reflections, which are groups or Friedel halves.
struct AgreementSums {
  int32_t observations = 0;
  int32_t unique = 0;
  double intensity = 0;
  double i_over_sigma = 0;
  // The rest are over reflections with two or more observations.
  double r_merge = 0, r_meas = 0, r_pim = 0, r_denominator = 0;
  SigmaTauSums sigma_tau;

  __host__ __device__ AgreementSums& operator+=(const AgreementSums& other) {
    observations += other.observations;
    unique += other.unique;
    intensity += other.intensity;
    i_over_sigma += other.i_over_sigma;
    r_merge += other.r_merge;
    r_meas += other.r_meas;
    r_pim += other.r_pim;
    r_denominator += other.r_denominator;
    sigma_tau += other.sigma_tau;
    return *this;
  }
};

// Over acentric reflections with both mates measured.
struct AnomalousSums {
  double pairs = 0;
  double difference = 0;  // |I(+) - I(-)|
  double sigma = 0;       // Of the difference.
  SigmaTauSums sigma_tau;
  CorrelationSums split;

  __host__ __device__ AnomalousSums& operator+=(const AnomalousSums& other) {
    pairs += other.pairs;
    difference += other.difference;
    sigma += other.sigma;
    sigma_tau += other.sigma_tau;
    split += other.split;
    return *this;
  }
};

struct ShellSums {
  AgreementSums pooled;
  CorrelationSums split;
  AgreementSums separate;
  AnomalousSums anomalous;

  __host__ __device__ ShellSums& operator+=(const ShellSums& other) {
    pooled += other.pooled;
    split += other.split;
    separate += other.separate;
    anomalous += other.anomalous;
    return *this;
  }
};

// The unique reflections that a shell could hold.
struct PossibleSums {
  int64_t centric = 0;
  int64_t acentric = 0;

  __host__ __device__ PossibleSums& operator+=(const PossibleSums& other) {
    centric += other.centric;
    acentric += other.acentric;
    return *this;
  }
};

// nullopt unless `denominator` is positive.
std::optional<double> Ratio(double numerator, double denominator);

// The correlation of the merged data with the truth that CC1/2 implies.
std::optional<double> CcStar(double cc_half);

// Whether a correlation of `pairs` pairs is above zero at the 99% level, by Student's t.
std::optional<bool> IsSignificant(double correlation, double pairs);

}  // namespace hearth::merge

#endif  // KERNELS_MERGE_STATISTICS_H_
