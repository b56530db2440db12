#ifndef KERNELS_DIFFUSE_CRYSTAL_H_
#define KERNELS_DIFFUSE_CRYSTAL_H_

// Cells, symmetry and indices. Lengths are in Å. s is the scattering vector, with |s| = 1 / d.

#include <array>
#include <cstdint>
#include <vector>

#include "kernels/device/span.h"

namespace hearth::diffuse {

using Vector3 = std::array<double, 3>;
using Matrix3 = std::array<Vector3, 3>;  // By rows.

inline constexpr Matrix3 kIdentity = {{{1, 0, 0}, {0, 1, 0}, {0, 0, 1}}};

double Determinant(const Matrix3& m);
Matrix3 Inverse(const Matrix3& m);
Matrix3 Product(const Matrix3& a, const Matrix3& b);
Matrix3 Transposed(const Matrix3& m);

struct Miller {
  int32_t h = 0;
  int32_t k = 0;
  int32_t l = 0;

  bool operator==(const Miller&) const = default;
};

// A symmetric matrix.
struct Symmetric3 {
  double xx = 0;
  double yy = 0;
  double zz = 0;
  double xy = 0;
  double xz = 0;
  double yz = 0;

  // The quadratic form.
  __host__ __device__ double At(const Miller& m) const {
    const double h = m.h;
    const double k = m.k;
    const double l = m.l;
    return h * (xx * h + 2 * (xy * k + xz * l)) + k * (yy * k + 2 * yz * l) + zz * l * l;
  }

  bool operator==(const Symmetric3&) const = default;
};

// m u m^T.
Symmetric3 Transformed(const Matrix3& m, const Symmetric3& u);

struct Cell {
  double a = 0;
  double b = 0;
  double c = 0;
  double alpha = 90;  // Degrees.
  double beta = 90;
  double gamma = 90;

  // Whether the six numbers are finite and enclose a volume. The rest need that.
  bool IsValid() const;
  double Volume() const;

  // Between fractional and Cartesian coordinates, with a along x and b in the xy plane.
  Matrix3 ToCartesian() const;
  Matrix3 ToFractional() const;

  // At(hkl) is |s|^2.
  Symmetric3 ReciprocalMetric() const;

  bool operator==(const Cell&) const = default;
};

// Takes fractional x to rotation x + translation / kDenominator.
struct SymmetryOperator {
  static constexpr int kDenominator = 24;

  std::array<std::array<int32_t, 3>, 3> rotation = {{{1, 0, 0}, {0, 1, 0}, {0, 0, 1}}};
  std::array<int32_t, 3> translation = {0, 0, 0};

  // rotation^T m.
  __host__ __device__ Miller Rotate(const Miller& m) const {
    return {rotation[0][0] * m.h + rotation[1][0] * m.k + rotation[2][0] * m.l,
            rotation[0][1] * m.h + rotation[1][1] * m.k + rotation[2][1] * m.l,
            rotation[0][2] * m.h + rotation[1][2] * m.k + rotation[2][2] * m.l};
  }

  // m . translation, in [0, kDenominator).
  __host__ __device__ int Phase(const Miller& m) const {
    const int phase =
        (translation[0] * m.h + translation[1] * m.k + translation[2] * m.l) % kDenominator;
    return phase < 0 ? phase + kDenominator : phase;
  }
};

// What the indices refer to.
struct Crystal {
  // For a supercell that is collapsed, this is the small cell.
  Cell cell;
  // The whole group, centring included. The identity alone leaves symmetry unexpanded.
  std::vector<SymmetryOperator> operators = {SymmetryOperator{}};
};

}  // namespace hearth::diffuse

#endif  // KERNELS_DIFFUSE_CRYSTAL_H_
