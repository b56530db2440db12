#include <algorithm>
#include <cmath>
#include <vector>

#include "kernels/device/launch.cuh"
#include "kernels/merge/outliers.h"

namespace hearth::merge {
namespace {

constexpr int kCycles = 2;
constexpr double kLargestZSquared = 6 * 6;

// Rejects, one at a time, the member furthest from the mean of the others, while that is more than
// 6 sigma and three or more remain. With M and W the mean and weight of all kept members,
// z^2 = (x - M)^2 W / (v W - 1), so no member needs a mean of its own.
struct RejectOutliers {
  // In a larger unit one rejection barely moves the rest, so several go in each pass. That keeps
  // the cost near linear.
  static constexpr int32_t kMostForSingleSteps = 256;

  Units units;
  DeviceSpan<const ErrorModel> model;
  bool have_means;
  DeviceSpan<Measurement> fulls;
  DeviceSpan<double> means;

  struct Consensus {
    int32_t kept = 0;
    double weight = 0;
    double mean = 0;
    bool all_close = false;  // No member can be an outlier.
  };

  // With `reinstate`, it first takes back the rejections of the last cycle.
  template <class VarianceOf>
  __host__ __device__ Consensus Average(int32_t begin, int32_t end, const VarianceOf& variance,
                                        bool reinstate) const {
    Consensus consensus;
    double sum = 0;
    double least_variance = INFINITY;
    float lowest = INFINITY;
    float highest = -INFINITY;
    for (int32_t m = begin; m < end; ++m) {
      if (fulls[m].sigma <= 0) {
        if (!reinstate || fulls[m].sigma == 0) continue;
        fulls[m].sigma = -fulls[m].sigma;
      }
      const Measurement full = fulls[m];
      const double v = variance(full);
      const double w = 1 / v;
      ++consensus.kept;
      consensus.weight += w;
      sum += w * full.intensity;
      least_variance = std::min(least_variance, v);
      lowest = std::min(lowest, full.intensity);
      highest = std::max(highest, full.intensity);
    }
    if (consensus.kept == 0) return consensus;
    consensus.mean = sum / consensus.weight;
    const double furthest = std::max(highest - consensus.mean, consensus.mean - lowest);
    consensus.all_close = furthest * furthest * consensus.weight <
                          kLargestZSquared * (least_variance * consensus.weight - 1);
    return consensus;
  }

  // z^2 if it is above `floor`, else 0.
  __host__ __device__ static double ZSquaredAbove(double floor, Measurement full, double variance,
                                                  const Consensus& consensus) {
    const double residual = full.intensity - consensus.mean;
    const double numerator = residual * residual * consensus.weight;
    const double denominator = variance * consensus.weight - 1;
    const bool above = numerator > floor * denominator && denominator > 0 && full.sigma > 0;
    return above ? numerator / denominator : 0;
  }

  // Returns the mean of the members that remain.
  template <class VarianceOf>
  __host__ __device__ double Reject(int32_t begin, int32_t end, const VarianceOf& variance) const {
    for (bool first = true;; first = false) {
      const Consensus consensus = Average(begin, end, variance, /*reinstate=*/first);
      if (consensus.kept < 3 || consensus.all_close) return consensus.mean;
      double worst_z2 = kLargestZSquared;
      int32_t worst = -1;
      for (int32_t m = begin; m < end; ++m) {
        const double z2 = ZSquaredAbove(worst_z2, fulls[m], variance(fulls[m]), consensus);
        if (z2 > 0) {
          worst_z2 = z2;
          worst = m;
        }
      }
      if (worst < 0) return consensus.mean;
      fulls[worst].sigma = -fulls[worst].sigma;

      const double floor = std::max(double{kLargestZSquared}, worst_z2 / 2);
      int32_t allowance = consensus.kept > kMostForSingleSteps ? consensus.kept / 8 : 0;
      for (int32_t m = begin; m < end && allowance > 0; ++m) {
        if (ZSquaredAbove(floor, fulls[m], variance(fulls[m]), consensus) > 0) {
          fulls[m].sigma = -fulls[m].sigma;
          --allowance;
        }
      }
    }
  }

  __host__ __device__ void operator()(int64_t unit) const {
    const int32_t begin = units.Begin(unit);
    const int32_t end = units.End(unit);
    const double a = model[0].a;
    const double b = model[0].WorkingB();
    if (!have_means) {
      means[unit] = Reject(
          begin, end, [&](Measurement full) { return Variance(a, b, full.intensity)(full.sigma); });
      return;
    }
    const Variance variance(a, b, means[unit]);
    means[unit] = Reject(begin, end, [&](Measurement full) { return variance(full.sigma); });
  }
};

// One or two observations cannot outvote a zinger, but Wilson statistics can: this rejects an
// observation with E^2 above 100 unless an equivalent is at least half as strong. One thread takes
// a run of groups of similar resolution, and the others in the run set the expected intensity.
struct RejectUnsupported {
  static constexpr int64_t kGroupsInRun = 64;
  static constexpr int kFewestNeighbours = 20;
  static constexpr double kLargestESquared = 100;

  Units groups;
  Units units;
  DeviceSpan<const int32_t> by_resolution;
  DeviceSpan<const Miller> indices;
  DeviceSpan<const Rotation> rotations;
  DeviceSpan<Measurement> fulls;
  DeviceSpan<double> means;

  // Taking the magnitude keeps the expected intensity positive where there is only noise.
  __host__ __device__ double Magnitude(int64_t group) const {
    return std::max(std::fabs(means[units.OfHalf(2 * group)]),
                    std::fabs(means[units.OfHalf(2 * group + 1)]));
  }

  __host__ __device__ void Examine(int64_t group, double expected) const {
    const double limit = kLargestESquared * expected;
    int32_t strongest = groups.Begin(group);
    const int32_t end = groups.End(group);
    while (strongest < end && fulls[strongest].intensity <= limit) ++strongest;
    if (strongest == end) return;

    double first = 0;
    double second = 0;
    for (int32_t m = groups.Begin(group); m < groups.End(group); ++m) {
      if (fulls[m].sigma <= 0) continue;
      const double intensity = fulls[m].intensity;
      second = std::max(second, std::min(first, intensity));
      if (intensity > first) {
        first = intensity;
        strongest = m;
      }
    }
    if (first <= limit || second >= first / 2) return;
    if (first <= limit * Epsilon(indices[group], rotations)) return;
    if (first <= 6.0 * fulls[strongest].sigma) return;
    fulls[strongest].sigma = -fulls[strongest].sigma;
    means[units.OfHalf(2 * group)] = second;
    means[units.OfHalf(2 * group + 1)] = second;
  }

  __host__ __device__ void operator()(int64_t run) const {
    // The last run takes the remainder too.
    const int64_t begin = run * kGroupsInRun;
    const int64_t end =
        begin + 2 * kGroupsInRun > groups.size() ? groups.size() : begin + kGroupsInRun;
    double total = 0;
    int measured = 0;
    for (int64_t rank = begin; rank < end; ++rank) {
      const double magnitude = Magnitude(by_resolution[rank]);
      total += magnitude;
      measured += magnitude > 0 ? 1 : 0;
    }
    if (measured <= kFewestNeighbours) return;
    for (int64_t rank = begin; rank < end; ++rank) {
      const int32_t group = by_resolution[rank];
      Examine(group, (total - Magnitude(group)) / (measured - 1));
    }
  }
};

Weighting StartWeighting(Stream& stream, const Groups& groups, bool anomalous) {
  const Units units(groups.fulls(), anomalous);
  return {.model = stream.ToDevice(std::vector<ErrorModel>(1)),
          .units = units,
          .means = stream.AllocateZeros<double>(units.size())};
}

}  // namespace

Weighting RejectAndWeigh(Stream& stream, const Observations& observations, const Groups& groups,
                         bool anomalous, DeviceSpan<Measurement> fulls, Progress progress) {
  Weighting weighting = StartWeighting(stream, groups, anomalous);
  const Units& units = weighting.units;
  const int64_t cost = groups.CostOf(groups.fulls());
  const bool can_fit =
      fulls.size() >= ErrorModel::kFewestObservations && CanScale(observations, groups);
  const int cycles = can_fit ? kCycles : 0;
  ForEach(stream, units.size(),
          RejectOutliers{units, weighting.model, /*have_means=*/false, fulls, weighting.means},
          cost);
  for (int cycle = 0; cycle < cycles; ++cycle) {
    progress(static_cast<double>(cycle) / cycles);
    FitErrorModel(stream, groups, units, fulls, weighting.means, weighting.model);
    ForEach(stream, units.size(),
            RejectOutliers{units, weighting.model, /*have_means=*/true, fulls, weighting.means},
            cost);
  }
  ForEach(stream, std::max<int64_t>(groups.size() / RejectUnsupported::kGroupsInRun, 1),
          RejectUnsupported{Units(groups.fulls(), /*anomalous=*/false), units, groups.by_resolution,
                            groups.indices, groups.rotations, fulls, weighting.means},
          cost * RejectUnsupported::kGroupsInRun);
  return weighting;
}

Weighting PlainWeighting(Stream& stream, const Groups& groups) {
  return StartWeighting(stream, groups, /*anomalous=*/false);
}

}  // namespace hearth::merge
