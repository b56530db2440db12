#ifndef KERNELS_CRYSTAL_SYMMETRY_H_
#define KERNELS_CRYSTAL_SYMMETRY_H_

// Miller indices and the symmetry that acts on them, in forms that a kernel can use.

#include <array>
#include <cstdint>
#include <vector>

#include "kernels/device/span.h"

namespace hearth::crystal {

struct Miller {
  int16_t h = 0;
  int16_t k = 0;
  int16_t l = 0;

  __host__ __device__ static Miller Of(int h, int k, int l) {
    return {static_cast<int16_t>(h), static_cast<int16_t>(k), static_cast<int16_t>(l)};
  }
  __host__ __device__ Miller operator-() const { return Of(-h, -k, -l); }
  __host__ __device__ bool operator==(const Miller& other) const {
    return h == other.h && k == other.k && l == other.l;
  }
};

// A rotation of fractional coordinates, by rows. It acts on an index as h' = h R.
struct Rotation {
  std::array<int8_t, 9> m = {1, 0, 0, 0, 1, 0, 0, 0, 1};

  __host__ __device__ Miller Apply(Miller i) const {
    return Miller::Of(i.h * m[0] + i.k * m[3] + i.l * m[6], i.h * m[1] + i.k * m[4] + i.l * m[7],
                      i.h * m[2] + i.k * m[5] + i.l * m[8]);
  }
};

// A space-group operation.
struct Operation {
  static constexpr int kDenominator = 24;

  Rotation rotation;
  std::array<int8_t, 3> translation = {};  // In units of 1 / kDenominator.
};

// The trigonal class -3m comes in two orientations.
enum class LaueClass : uint8_t { k1, k2m, kMmm, k4m, k4mmm, k3, k31m, k3m1, k6m, k6mmm, kM3, kM3m };

// CCP4's choice of one index from each set of equivalents and their Friedel mates.
struct AsymmetricUnit {
  LaueClass laue_class = LaueClass::k1;
  // 24 times the change of basis to the group's reference setting, or the identity if it is in it.
  std::array<int8_t, 9> to_reference = {1, 0, 0, 0, 1, 0, 0, 0, 1};

  __host__ __device__ bool Contains(Miller i) const {
    const auto& m = to_reference;
    const int h = i.h * m[0] + i.k * m[3] + i.l * m[6];
    const int k = i.h * m[1] + i.k * m[4] + i.l * m[7];
    const int l = i.h * m[2] + i.k * m[5] + i.l * m[8];
    const bool on_c_axis = h == 0 && k == 0;
    const bool in_quadrant = h >= 0 && k > 0;
    const bool in_wedge = h >= k && k >= 0;
    switch (laue_class) {
      case LaueClass::k1:
        if (l != 0) return l > 0;
        return h != 0 ? h > 0 : k >= 0;
      case LaueClass::k2m:
        return k >= 0 && (l != 0 ? l > 0 : h >= 0);
      case LaueClass::kMmm:
        return h >= 0 && k >= 0 && l >= 0;
      case LaueClass::k4m:
      case LaueClass::k6m:
        return l >= 0 && (in_quadrant || on_c_axis);
      case LaueClass::k4mmm:
      case LaueClass::k6mmm:
        return l >= 0 && in_wedge;
      case LaueClass::k3:
        return in_quadrant || (on_c_axis && l >= 0);
      case LaueClass::k31m:
        return in_wedge && (k != 0 || l >= 0);
      case LaueClass::k3m1:
        return in_wedge && (k != h || l >= 0);
      case LaueClass::kM3:
        return h >= 0 && l >= h && (k > h || (k == h && l == h));
      case LaueClass::kM3m:
        return h >= 0 && l >= h && k >= l;
    }
    return false;
  }

  // False only if no index (h, k, l) is inside, for any l.
  __host__ __device__ bool MayContainLine(int h, int k) const {
    const auto& m = to_reference;
    const bool is_reference = m[0] == 1 && m[4] == 1 && m[8] == 1;
    return !is_reference || Contains(Miller::Of(h, k, h)) || Contains(Miller::Of(h, k, INT16_MAX));
  }
};

struct PointGroup {
  std::vector<Rotation> rotations;
  AsymmetricUnit asu;
};

// The quadratic form that gives 1/d^2, in 1/angstrom^2.
struct ReciprocalMetric {
  double hh = 0, kk = 0, ll = 0, hk = 0, hl = 0, kl = 0;

  __host__ __device__ double InverseD2(Miller i) const {
    const double h = i.h;
    const double k = i.k;
    const double l = i.l;
    return h * (hh * h + hk * k) + kk * k * k + l * (ll * l + (hl * h + kl * k));
  }
};

// Whether symmetry takes `index` to its Friedel mate.
__host__ __device__ inline bool IsCentric(Miller index, DeviceSpan<const Rotation> rotations) {
  for (int64_t r = 0; r < rotations.size(); ++r) {
    if (rotations[r].Apply(index) == -index) return true;
  }
  return false;
}

// The number of rotations that fix `index`, which multiplies its expected intensity.
__host__ __device__ inline int Epsilon(Miller index, DeviceSpan<const Rotation> rotations) {
  int count = 0;
  for (int64_t r = 0; r < rotations.size(); ++r) {
    if (rotations[r].Apply(index) == index) ++count;
  }
  return count;
}

// `operations` must hold every operation of the space group that has a translation, those from
// lattice centring included.
__host__ __device__ inline bool IsAbsent(Miller index, DeviceSpan<const Operation> operations) {
  for (int64_t o = 0; o < operations.size(); ++o) {
    const auto& t = operations[o].translation;
    const int phase = index.h * t[0] + index.k * t[1] + index.l * t[2];
    if (phase % Operation::kDenominator != 0 && operations[o].rotation.Apply(index) == index) {
      return true;
    }
  }
  return false;
}

}  // namespace hearth::crystal

#endif  // KERNELS_CRYSTAL_SYMMETRY_H_
