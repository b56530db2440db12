#include "tests/server/workloads/merge/slow_scaling.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <map>

namespace hearth::merge {
namespace {

using Key = std::array<int, 3>;

struct Item {
  Key group;
  int frame;
  double intensity;
  double sigma;
  double fraction;
};

Key LargestEquivalent(Miller index, const std::vector<Rotation>& rotations, bool anomalous) {
  Key key = {index.h, index.k, index.l};
  for (const Rotation& rotation : rotations) {
    const auto [h, k, l] = rotation.Apply(index);
    key = std::max(key, {h, k, l});
    if (!anomalous) key = std::max(key, {-h, -k, -l});
  }
  return key;
}

double FitFrame(const std::vector<std::pair<double, Item>>& rows) {
  double scale = 0;
  for (int round = 0; round < 100; ++round) {
    double numerator = 0;
    double denominator = 0;
    for (const auto& [k, item] : rows) {
      const double residual = round == 0 ? 0 : (scale * k - item.intensity) / item.sigma;
      const double weight = 1 / (1 + residual * residual / 9) / (item.sigma * item.sigma);
      numerator += weight * k * item.intensity;
      denominator += weight * k * k;
    }
    scale = numerator / denominator;
  }
  return scale;
}

std::vector<double> Fit(const std::vector<Item>& items, int frames) {
  std::vector<double> scales(frames, 1);
  for (int round = 0; round < 3; ++round) {
    std::map<Key, std::pair<double, double>> sums;
    for (const Item& item : items) {
      if (item.fraction < 0.02) continue;
      const double c = 1 / (item.fraction * scales[item.frame]);
      const double weight = 1 / std::pow(c * item.sigma, 2);
      sums[item.group].first += weight * c * item.intensity;
      sums[item.group].second += weight;
    }
    std::vector<std::vector<std::pair<double, Item>>> by_frame(frames);
    for (const Item& item : items) {
      const auto sum = sums.find(item.group);
      if (sum == sums.end()) continue;
      by_frame[item.frame].emplace_back(item.fraction * sum->second.first / sum->second.second,
                                        item);
    }
    std::ranges::transform(by_frame, scales.begin(), FitFrame);
  }
  return scales;
}

}  // namespace

std::vector<double> SlowScales(const Simulation& simulation, bool anomalous) {
  const std::vector<Rotation>& rotations = simulation.crystal.space_group.point_group.rotations;
  const std::vector<Row>& rows = simulation.rows;
  std::vector<Item> parts;
  parts.reserve(rows.size());
  for (const Row& row : rows) {
    parts.push_back({LargestEquivalent(row.index, rotations, anomalous), row.frame, row.intensity,
                     row.sigma, row.fraction});
  }
  std::vector<double> scales = Fit(parts, simulation.sweep.frames);

  std::vector<Item> fulls;
  for (size_t first = 0, end = 0; first < rows.size(); first = end) {
    double intensity = 0;
    double variance = 0;
    double fraction = 0;
    double moment = 0;
    do {
      const Item& part = parts[end++];
      intensity += part.intensity / scales[part.frame];
      variance += std::pow(part.sigma / scales[part.frame], 2);
      fraction += part.fraction;
      moment += part.fraction * part.frame;
    } while (end < rows.size() && rows[end].part.number > 1 && rows[end].frame > 0);
    if (fraction < 0.95) continue;
    fulls.push_back({parts[first].group, static_cast<int>(std::lround(moment / fraction)),
                     intensity, std::sqrt(variance), 1});
  }
  std::ranges::transform(scales, Fit(fulls, simulation.sweep.frames), scales.begin(),
                         std::multiplies());
  return scales;
}

}  // namespace hearth::merge
