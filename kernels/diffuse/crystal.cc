#include "kernels/diffuse/crystal.h"

#include <cmath>
#include <numbers>

namespace hearth::diffuse {
namespace {

double Cosine(double degrees) {
  return degrees == 90 ? 0 : std::cos(degrees * (std::numbers::pi / 180));
}

// Of a cell with the same angles and edges of 1.
double UnitVolumeSquared(const Cell& cell) {
  const double alpha = Cosine(cell.alpha);
  const double beta = Cosine(cell.beta);
  const double gamma = Cosine(cell.gamma);
  return 1 - alpha * alpha - beta * beta - gamma * gamma + 2 * alpha * beta * gamma;
}

double Cofactor(const Matrix3& m, int row, int column) {
  const Vector3& next = m[(row + 1) % 3];
  const Vector3& last = m[(row + 2) % 3];
  return next[(column + 1) % 3] * last[(column + 2) % 3] -
         next[(column + 2) % 3] * last[(column + 1) % 3];
}

}  // namespace

double Determinant(const Matrix3& m) {
  return m[0][0] * Cofactor(m, 0, 0) + m[0][1] * Cofactor(m, 0, 1) + m[0][2] * Cofactor(m, 0, 2);
}

Matrix3 Inverse(const Matrix3& m) {
  const double determinant = Determinant(m);
  Matrix3 inverse;
  for (int i = 0; i < 3; ++i) {
    for (int j = 0; j < 3; ++j) inverse[i][j] = Cofactor(m, j, i) / determinant;
  }
  return inverse;
}

Matrix3 Product(const Matrix3& a, const Matrix3& b) {
  Matrix3 product;
  for (int i = 0; i < 3; ++i) {
    for (int j = 0; j < 3; ++j) {
      product[i][j] = a[i][0] * b[0][j] + a[i][1] * b[1][j] + a[i][2] * b[2][j];
    }
  }
  return product;
}

Matrix3 Transposed(const Matrix3& m) {
  return {{{m[0][0], m[1][0], m[2][0]}, {m[0][1], m[1][1], m[2][1]}, {m[0][2], m[1][2], m[2][2]}}};
}

Symmetric3 Transformed(const Matrix3& m, const Symmetric3& u) {
  const Matrix3 whole = {{{u.xx, u.xy, u.xz}, {u.xy, u.yy, u.yz}, {u.xz, u.yz, u.zz}}};
  const Matrix3 t = Product(Product(m, whole), Transposed(m));
  return {t[0][0], t[1][1], t[2][2], t[0][1], t[0][2], t[1][2]};
}

bool Cell::IsValid() const {
  for (const double edge : {a, b, c}) {
    if (!(edge > 0 && std::isfinite(edge))) return false;
  }
  for (const double angle : {alpha, beta, gamma}) {
    if (!(angle > 0 && angle < 180)) return false;
  }
  // Three angles of 120 degrees lie in a plane, but for rounding.
  return UnitVolumeSquared(*this) > 1e-12;
}

double Cell::Volume() const { return a * b * c * std::sqrt(UnitVolumeSquared(*this)); }

Matrix3 Cell::ToCartesian() const {
  const double cosine = Cosine(gamma);
  const double sine = std::sqrt(1 - cosine * cosine);
  return {{{a, b * cosine, c * Cosine(beta)},
           {0, b * sine, c * (Cosine(alpha) - Cosine(beta) * cosine) / sine},
           {0, 0, c * std::sqrt(UnitVolumeSquared(*this)) / sine}}};
}

Matrix3 Cell::ToFractional() const { return Inverse(ToCartesian()); }

Symmetric3 Cell::ReciprocalMetric() const {
  return Transformed(ToFractional(), {.xx = 1, .yy = 1, .zz = 1});
}

}  // namespace hearth::diffuse
