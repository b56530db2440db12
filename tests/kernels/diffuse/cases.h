#ifndef TESTS_KERNELS_DIFFUSE_CASES_H_
#define TESTS_KERNELS_DIFFUSE_CASES_H_

#include <algorithm>
#include <cmath>
#include <complex>
#include <vector>

#include "kernels/diffuse/structure_factors.h"
#include "tests/support/device_test.h"

namespace hearth::diffuse {

using Values = std::vector<std::complex<double>>;

struct Case {
  Crystal crystal;
  std::vector<Miller> indices;
  Scatterers scatterers;
  std::vector<double> xyz;
};

// Every `step`th index with h >= 0, so l has both signs.
inline std::vector<Miller> IndicesTo(const Cell& cell, double d_min, int step = 1) {
  const Miller most = Sphere{cell, d_min}.Limits();
  const Symmetric3 metric = cell.ReciprocalMetric();
  std::vector<Miller> indices;
  int seen = 0;
  for (int h = 0; h <= most.h; ++h) {
    for (int k = -most.k; k <= most.k; ++k) {
      for (int l = -most.l; l <= most.l; ++l) {
        const double s_squared = metric.At({h, k, l});
        if (s_squared == 0 || s_squared * d_min * d_min > 1) continue;
        if (seen++ % step == 0) indices.push_back({h, k, l});
      }
    }
  }
  return indices;
}

inline double R(const Values& found, const Values& expected) {
  double error = 0;
  double total = 0;
  for (size_t i = 0; i < expected.size(); ++i) {
    error += std::abs(found.at(i) - expected[i]);
    total += std::abs(expected[i]);
  }
  return error / total;
}

inline void ExpectAccurate(const Values& found, const Values& expected) {
  EXPECT_LT(R(found, expected), 1e-4);
  double worst = 0;
  double power = 0;
  for (size_t i = 0; i < expected.size(); ++i) {
    worst = std::max(worst, std::abs(found.at(i) - expected[i]));
    power += std::norm(expected[i]);
  }
  EXPECT_LT(worst / std::sqrt(power / expected.size()), 2e-3);
}

class StructureFactors : public testing::DeviceTest {
 protected:
  template <class T>
  Values ReadValues(const Buffer<T>& f) {
    Values values;
    for (const T& value : Read(f)) values.emplace_back(value.re, value.im);
    return values;
  }

  static Frame FrameOf(const Case& c, const Buffer<double>& xyz) {
    return {.precise_xyz = xyz, .to_fractional = c.crystal.cell.ToFractional()};
  }

  Values Exact(const Case& c, decltype(&DirectSum) sum = &DirectSum) {
    const Buffer<double> xyz = stream().ToDevice(c.xyz);
    const Buffer<Miller> indices = stream().ToDevice(c.indices);
    const DirectPlan plan = MakeDirectPlan(stream(), c.crystal, c.scatterers);
    return ReadValues(sum(stream(), plan, FrameOf(c, xyz), indices));
  }

  Values Compute(const Case& c, const Settings& settings, const Frame& frame) {
    const Reflections reflections = MakeReflections(stream(), c.crystal, c.indices).value();
    const Plan plan = MakePlan(stream(), reflections, c.scatterers, settings).value();
    Buffer<Complex> f = stream().Allocate<Complex>(reflections.size());
    ComputeStructureFactors(stream(), reflections, plan, frame, f);
    return ReadValues(f);
  }

  Values Compute(const Case& c, const Settings& settings = {.path = Path::kElement}) {
    const Buffer<double> xyz = stream().ToDevice(c.xyz);
    return Compute(c, settings, FrameOf(c, xyz));
  }

  absl::StatusOr<Plan> PlanFor(const Case& c, const Settings& settings) {
    return MakePlan(stream(), MakeReflections(stream(), c.crystal, c.indices).value(), c.scatterers,
                    settings);
  }
};

}  // namespace hearth::diffuse

#endif  // TESTS_KERNELS_DIFFUSE_CASES_H_
