#ifndef KERNELS_DIFFUSE_SCATTERERS_H_
#define KERNELS_DIFFUSE_SCATTERERS_H_

#include <array>
#include <cstdint>
#include <optional>
#include <vector>

#include "kernels/device/math.h"
#include "kernels/diffuse/crystal.h"

namespace hearth::diffuse {

// f(s) = c + the sum over i < terms of a[i] exp(-b[i] |s|^2 / 4), with b in Å^2.
struct FormFactor {
  static constexpr int kMostTerms = 6;

  int32_t terms = 0;
  std::array<double, kMostTerms> a{};
  std::array<double, kMostTerms> b{};
  double c = 0;

  __host__ __device__ double At(double s_squared) const {
    double f = c;
    for (int i = 0; i < terms; ++i) f += a[i] * Exp(-b[i] * s_squared / 4);
    return f;
  }

  bool operator==(const FormFactor&) const = default;
};

// All that is known of an atom but its place.
struct Scatterer {
  int32_t kind = 0;  // An index into Scatterers::form_factors.
  double occupancy = 1;
  double b = 0;  // Å^2. The atom is weighted by exp(-b |s|^2 / 4).
  // Cartesian, in Å^2. Unless it is all zeros, the weight is exp(-2 pi^2 s^T u s) instead.
  Symmetric3 u;

  bool anisotropic() const { return u != Symmetric3{}; }
};

struct Scatterers {
  std::vector<FormFactor> form_factors;
  std::vector<Scatterer> atoms;
  // Takes the Cartesian axes of `u` to fractions of the crystal's cell, where Cell::ToFractional
  // does not: a model's SCALE matrix.
  std::optional<Matrix3> u_to_fractional;
};

}  // namespace hearth::diffuse

#endif  // KERNELS_DIFFUSE_SCATTERERS_H_
