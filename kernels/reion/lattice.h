#ifndef KERNELS_REION_LATTICE_H_
#define KERNELS_REION_LATTICE_H_

#include <cstdint>
#include <cstdlib>
#include <vector>

#include "absl/functional/function_ref.h"
#include "kernels/device/mode_layout.h"
#include "kernels/reion/parameters.h"

namespace hearth::reion {

// The wave vectors of one of a box's two grids, in 1/Mpc. An axis is 0, 1 or 2.
class Lattice {
 public:
  static Lattice Coarse(const Box& box) { return {box, {box.n, box.n, box.nz}}; }
  static Lattice Fine(const Box& box) { return {box, {box.fine_n, box.fine_n, box.fine_nz}}; }

  __host__ __device__ const GridShape& shape() const { return shape_; }
  int64_t field_bytes() const { return shape_.cells() * int64_t{sizeof(float)}; }
  ModeLayout LayoutOn(const Stream& stream) const { return {stream.kind(), shape_}; }

  // The wavenumber of one wavelength across the box, and of one along it.
  double unit_across() const { return unit_across_; }
  double unit_along() const { return unit_along_; }

  __host__ __device__ float Component(Wave k, int axis) const {
    return axis == 2 ? along_ * static_cast<float>(k.z)
                     : across_ * static_cast<float>(axis == 0 ? k.x : k.y);
  }

  // 1 / |k|^2, or 0 at k = 0.
  __host__ __device__ float InverseSquare(Wave k) const {
    const float x = Component(k, 0);
    const float y = Component(k, 1);
    const float z = Component(k, 2);
    const float square = x * x + (y * y + z * z);
    return square > 0 ? 1 / square : 0;
  }

  // The next two are k_a and k_a k_b as 21cmFAST's derivatives have them. It takes the Nyquist
  // wavenumber as positive where k_z >= 0, and FFTW keeps the Hermitian part of the result.
  __host__ __device__ float Derivative(Wave k, int axis) const {
    if (!IsNyquist(k, axis)) return Component(k, axis);
    if (k.z == 0 || IsNyquist(k, 2)) return 0;
    return k.z > 0 ? Component(k, axis) : -Component(k, axis);
  }
  __host__ __device__ float SecondDerivative(Wave k, int a, int b) const {
    return IsNyquist(k, a) && IsNyquist(k, b) ? Component(k, a) * Component(k, b)
                                              : Derivative(k, a) * Derivative(k, b);
  }

  // A function of |k| alone is kept in a table, where all modes of one |k| can share an entry.
  int64_t table_size() const { return TableIndex({shape_.x / 2, shape_.y / 2, shape_.z / 2}) + 1; }
  int64_t table_bytes() const { return table_size() * int64_t{sizeof(float)}; }
  __host__ __device__ int64_t TableIndex(Wave k) const {
    const int64_t x = k.x;
    const int64_t y = k.y;
    const int64_t z = k.z;
    if (across_steps_ > 0) return across_steps_ * (x * x + y * y) + along_steps_ * z * z;
    return (std::abs(z) * (shape_.y / 2 + 1) + std::abs(y)) * (shape_.x / 2 + 1) + std::abs(x);
  }

  // Adds the table of f(|k|) to the end of `tables`.
  void Tabulate(absl::FunctionRef<double(double)> f, std::vector<float>& tables) const;

 private:
  Lattice(const Box& box, const GridShape& shape);

  __host__ __device__ bool IsNyquist(Wave k, int axis) const {
    return axis == 2 ? 2 * k.z == shape_.z : 2 * (axis == 0 ? k.x : k.y) == shape_.x;
  }

  GridShape shape_;
  double unit_across_;
  double unit_along_;
  float across_;
  float along_;
  // |k|^2 is a whole number of equal steps, unless these are 0: then each mode has its own entry.
  int64_t across_steps_ = 0;
  int64_t along_steps_ = 0;
};

// For FromModes: a table from Lattice::Tabulate.
struct RadialWeight {
  static constexpr WeightKind kKind = WeightKind::kMirrored;

  Lattice lattice;
  DeviceSpan<const float> table;

  __host__ __device__ float operator()(Wave k) const { return table[lattice.TableIndex(k)]; }
};

}  // namespace hearth::reion

#endif  // KERNELS_REION_LATTICE_H_
