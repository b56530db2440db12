#include <algorithm>
#include <cmath>
#include <limits>
#include <vector>

#include "kernels/device/reduce.cuh"
#include "kernels/merge/completeness.h"

namespace hearth::merge {
namespace {

// The most lattice points that are visited: a fixed allowance, and so many for each row.
constexpr double kFreePoints = 2e8;
constexpr double kPointsPerRow = 1000;

// Element i is one shell and one line of the lattice along l. It visits only the stretches of the
// line that are in or next to its shell.
struct CountOnLine {
  ReciprocalMetric metric;
  AsymmetricUnit asu;
  DeviceSpan<const Rotation> rotations;
  DeviceSpan<const Operation> absences;
  DeviceSpan<const double> edges;
  int h_limit;
  int k_limit;

  __host__ __device__ void operator()(int64_t i, PossibleSums& possible) const {
    const uint32_t h_count = 2 * h_limit + 1;
    const uint32_t k_count = 2 * k_limit + 1;
    const auto element = static_cast<uint32_t>(i);
    const int k = static_cast<int>(element % k_count) - k_limit;
    const int h = static_cast<int>(element / k_count % h_count) - h_limit;
    if (!asu.MayContainLine(h, k)) return;
    const uint32_t shell = element / k_count / h_count;
    const double inner = edges[shell];
    const double outer = edges[shell + 1];

    // Along the line, 1/d^2 = nearest + ll (l - centre)^2.
    const double centre = -(metric.hl * h + metric.kl * k) / (2 * metric.ll);
    const double nearest = metric.InverseD2(Miller::Of(h, k, 0)) - metric.ll * centre * centre;
    constexpr double kSlack = 1e-3;
    if (nearest > outer * (1 + kSlack)) return;
    const double reach = std::sqrt(std::max(outer - nearest, 0.0) / metric.ll) + kSlack;
    const double hole = std::sqrt(std::max(inner - nearest, 0.0) / metric.ll) - kSlack;
    const auto last = static_cast<int>(std::floor(centre + reach));
    for (auto l = static_cast<int>(std::ceil(centre - reach)); l <= last; ++l) {
      if (std::fabs(l - centre) < hole) l = static_cast<int>(std::ceil(centre + hole));
      const Miller index = Miller::Of(h, k, l);
      if (!asu.Contains(index)) continue;
      const double inverse_d2 = metric.InverseD2(index);
      if (inverse_d2 < inner || inverse_d2 >= outer || IsAbsent(index, absences)) continue;
      ++(IsCentric(index, rotations) ? possible.centric : possible.acentric);
    }
  }
};

}  // namespace

std::optional<Buffer<PossibleSums>> CountPossible(Stream& stream, const Groups& groups,
                                                  DeviceSpan<const Operation> absences,
                                                  DeviceSpan<const double> edges,
                                                  double max_inverse_d2) {
  // |h| <= a / d, and the cell's edges follow from the cofactors of the reciprocal metric.
  const ReciprocalMetric& m = groups.metric;
  const double a_cofactor = m.kk * m.ll - m.kl * m.kl / 4;
  const double b_cofactor = m.hh * m.ll - m.hl * m.hl / 4;
  const double c_cofactor = m.hh * m.kk - m.hk * m.hk / 4;
  const double determinant =
      m.hh * a_cofactor - (m.kk * m.hl * m.hl + m.ll * m.hk * m.hk - m.hk * m.hl * m.kl) / 4;
  const auto limit = [&](double cofactor) {
    return std::floor(std::sqrt(max_inverse_d2 * cofactor / determinant) + 1e-3);
  };
  const double h_limit = limit(a_cofactor);
  const double k_limit = limit(b_cofactor);
  const double l_limit = limit(c_cofactor);

  const int64_t shells = edges.size() - 1;
  const double lines = (2 * h_limit + 1) * (2 * k_limit + 1);
  const double elements = lines * static_cast<double>(shells);
  const double affordable =
      kFreePoints + kPointsPerRow * static_cast<double>(groups.rows.members.size());
  if (lines * (2 * l_limit + 1) + elements > affordable ||
      elements > std::numeric_limits<int32_t>::max() ||
      std::max(h_limit, std::max(k_limit, l_limit)) > 2 * kMaxIndex) {
    return std::nullopt;
  }

  std::vector<int32_t> starts(shells + 1);
  for (int64_t s = 0; s <= shells; ++s)
    starts[s] = static_cast<int32_t>(s * static_cast<int64_t>(lines));
  const Buffer<int32_t> shell_start = stream.ToDevice(starts);
  return SumSegments<PossibleSums>(
      stream, shell_start, starts.back(),
      CountOnLine{groups.metric, groups.asu, groups.rotations, absences, edges,
                  static_cast<int>(h_limit), static_cast<int>(k_limit)});
}

}  // namespace hearth::merge
