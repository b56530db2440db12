#include "server/workloads/common/cell.h"

#include <algorithm>
#include <cmath>
#include <gemmi/math.hpp>
#include <numeric>

#include "absl/strings/str_format.h"

namespace hearth::crystal {
namespace {

// The angles that symmetry imposes get exact cosines, so that equivalents get equal spacings.
double Cosine(double degrees) {
  if (degrees == 90) return 0;
  return degrees == 120 ? -0.5 : std::cos(gemmi::rad(degrees));
}

// The dot products of the cell's edges.
gemmi::Mat33 DirectMetric(const Cell& cell) {
  const auto [a, b, c, alpha, beta, gamma] = cell;
  const double ab = a * b * Cosine(gamma);
  const double ac = a * c * Cosine(beta);
  const double bc = b * c * Cosine(alpha);
  return {a * a, ab, ac, ab, b * b, bc, ac, bc, c * c};
}

}  // namespace

std::string FormatCell(const Cell& cell) {
  return absl::StrFormat("%g %g %g %g %g %g", cell[0], cell[1], cell[2], cell[3], cell[4], cell[5]);
}

absl::Status CheckCell(const Cell& cell) {
  bool possible = true;
  for (int i = 0; i < 3; ++i) {
    possible = possible && cell[i] >= 1 && cell[i] <= 1e4 && cell[i + 3] > 0 && cell[i + 3] < 180;
  }
  const double box = cell[0] * cell[1] * cell[2];
  if (possible && DirectMetric(cell).determinant() > 1e-6 * box * box) return absl::OkStatus();
  return absl::InvalidArgumentError(
      "the cell " + FormatCell(cell) +
      " is impossible; its edges must be 1 to 10,000 angstroms and its angles enclose a volume");
}

Cell MeanCell(const std::vector<Cell>& cells) {
  Cell mean{};
  for (size_t i = 0; i < mean.size(); ++i) {
    std::vector<double> values;
    values.reserve(cells.size());
    for (const Cell& cell : cells) values.push_back(cell[i]);
    std::ranges::sort(values);
    mean[i] = values.front() == values.back() ? values.front()
                                              : std::accumulate(values.begin(), values.end(), 0.0) /
                                                    static_cast<double>(values.size());
  }
  return mean;
}

Cell Symmetrise(const Cell& cell, const std::vector<Rotation>& rotations) {
  const gemmi::Mat33 metric = DirectMetric(cell);
  gemmi::Mat33 mean(0);
  for (const Rotation& rotation : rotations) {
    gemmi::Mat33 r;
    for (int i = 0; i < 9; ++i) r[i / 3][i % 3] = rotation.m[i];
    const gemmi::Mat33 rotated = r.transpose().multiply(metric).multiply(r);
    for (int i = 0; i < 9; ++i) {
      mean[i / 3][i % 3] += rotated[i / 3][i % 3] / static_cast<double>(rotations.size());
    }
  }
  Cell result{};
  for (int i = 0; i < 3; ++i) {
    const int j = (i + 1) % 3;
    const int k = (i + 2) % 3;
    result[i] = std::sqrt(mean[i][i]);
    result[i + 3] = gemmi::deg(std::acos(mean[j][k] / std::sqrt(mean[j][j] * mean[k][k])));
  }
  if (AreSimilar(cell, result, 1e-12, 1e-9)) return cell;
  for (double& value : result) value = std::round(value * 1e6) / 1e6;
  return result;
}

bool AreSimilar(const Cell& first, const Cell& second, double edges, double degrees) {
  for (int i = 0; i < 3; ++i) {
    if (!(std::fabs(first[i] - second[i]) <= edges * second[i])) return false;
    if (!(std::fabs(first[i + 3] - second[i + 3]) <= degrees)) return false;
  }
  return true;
}

ReciprocalMetric MetricOf(const Cell& cell) {
  const gemmi::Mat33 m = DirectMetric(cell).inverse();
  return {m[0][0], m[1][1], m[2][2], 2 * m[0][1], 2 * m[0][2], 2 * m[1][2]};
}

double Volume(const Cell& cell) { return std::sqrt(DirectMetric(cell).determinant()); }

Matrix Orthogonalisation(const Cell& cell) {
  const auto [a, b, c, alpha, beta, gamma] = cell;
  const double sin_gamma = std::sqrt(1 - Cosine(gamma) * Cosine(gamma));
  const double c_x = Cosine(beta);
  const double c_y = (Cosine(alpha) - c_x * Cosine(gamma)) / sin_gamma;
  const double c_z = std::sqrt(1 - c_x * c_x - c_y * c_y);
  return {a, b * Cosine(gamma), c * c_x, 0, b * sin_gamma, c * c_y, 0, 0, c * c_z};
}

Cell CellOf(const Matrix& edges) {
  const auto dot = [&](int i, int j) {
    return edges[i] * edges[j] + edges[3 + i] * edges[3 + j] + edges[6 + i] * edges[6 + j];
  };
  Cell cell{};
  for (int i = 0; i < 3; ++i) {
    const int j = (i + 1) % 3;
    const int k = (i + 2) % 3;
    cell[i] = std::sqrt(dot(i, i));
    cell[i + 3] = 90 - gemmi::deg(std::asin(dot(j, k) / std::sqrt(dot(j, j) * dot(k, k))));
  }
  return cell;
}

Matrix Inverse(const Matrix& matrix) {
  const auto [a, b, c, d, e, f, g, h, i] = matrix;
  const gemmi::Mat33 inverse = gemmi::Mat33(a, b, c, d, e, f, g, h, i).inverse();
  Matrix result{};
  for (int n = 0; n < 9; ++n) result[n] = inverse[n / 3][n % 3];
  return result;
}

}  // namespace hearth::crystal
