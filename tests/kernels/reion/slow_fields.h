#ifndef TESTS_KERNELS_REION_SLOW_FIELDS_H_
#define TESTS_KERNELS_REION_SLOW_FIELDS_H_

// The obvious methods, in double precision, that check the fast ones on small grids.

#include <array>
#include <cmath>
#include <complex>
#include <functional>
#include <numbers>
#include <random>
#include <vector>

#include "kernels/device/fft.h"
#include "kernels/reion/parameters.h"

namespace hearth::reion::slow {

using Mode = std::complex<double>;
using Vector = std::array<double, 3>;
using Field = std::vector<float>;

inline GridShape Coarse(const Box& box) { return {box.n, box.n, box.nz}; }
inline GridShape Fine(const Box& box) { return {box.fine_n, box.fine_n, box.fine_nz}; }
inline std::array<int, 3> Lengths(const GridShape& shape) { return {shape.x, shape.y, shape.z}; }

inline std::array<int, 3> Indices(const GridShape& shape, int cell) {
  return {cell / shape.z / shape.y, cell / shape.z % shape.y, cell % shape.z};
}

inline int Cell(const GridShape& shape, const std::array<int, 3>& index) {
  int cell = 0;
  for (int axis = 0; axis < 3; ++axis) {
    const int n = Lengths(shape)[axis];
    cell = cell * n + (index[axis] % n + n) % n;
  }
  return cell;
}

inline double Norm(const Vector& k) { return std::hypot(k[0], k[1], k[2]); }

// With the Nyquist wavenumber positive.
inline Vector WaveVector(const Box& box, const GridShape& shape, int cell) {
  Vector k;
  for (int axis = 0; axis < 3; ++axis) {
    const int n = Lengths(shape)[axis];
    const int i = Indices(shape, cell)[axis];
    k[axis] =
        2 * std::numbers::pi * (2 * i <= n ? i : i - n) / (axis == 2 ? box.length_z : box.length);
  }
  return k;
}

inline Field Noise(int64_t size, float amplitude, unsigned seed = 1) {
  std::mt19937 engine(seed);
  std::uniform_real_distribution<float> uniform(-amplitude, amplitude);
  Field field(size);
  for (float& value : field) value = uniform(engine);
  return field;
}

inline std::vector<Mode> Dft(const GridShape& shape, std::vector<Mode> values, int sign) {
  int stride = static_cast<int>(values.size());
  for (const int n : Lengths(shape)) {
    stride /= n;
    std::vector<Mode> roots(n);
    for (int i = 0; i < n; ++i) roots[i] = std::polar(1.0, sign * 2 * std::numbers::pi * i / n);
    std::vector<Mode> next(values.size());
    for (int cell = 0; cell < std::ssize(values); ++cell) {
      const int k = cell / stride % n;
      for (int i = 0; i < n; ++i) next[cell] += values[cell + (i - k) * stride] * roots[i * k % n];
    }
    values = std::move(next);
  }
  return values;
}

// As numpy's irfftn(factor(k) rfftn(field)), which is what 21cmFAST computes.
inline Field Multiply(const Box& box, const GridShape& shape, const Field& field,
                      const std::function<Mode(const Vector&)>& factor) {
  std::vector<Mode> modes = Dft(shape, {field.begin(), field.end()}, -1);
  for (int cell = 0; cell < std::ssize(modes); ++cell) {
    const int z = cell % shape.z;
    const double copies = z == 0 || 2 * z == shape.z ? 1 : (2 * z < shape.z ? 2 : 0);
    modes[cell] *= copies * factor(WaveVector(box, shape, cell));
  }
  Field result;
  for (const Mode& value : Dft(shape, modes, +1)) {
    result.push_back(static_cast<float>(value.real() / static_cast<double>(shape.cells())));
  }
  return result;
}

inline double TopHat(double x) {
  return x == 0 ? 1 : 3 * (std::sin(x) - x * std::cos(x)) / std::pow(x, 3);
}

inline Field Displacement(const Box& box, const GridShape& shape, const Field& field, int axis) {
  return Multiply(box, shape, field, [axis](const Vector& k) {
    return Mode(0, Norm(k) == 0 ? 0 : k[axis] / std::pow(Norm(k), 2));
  });
}

// The cell of `to` whose sample is nearest to that of a cell of `from`.
inline int Nearest(const GridShape& from, int cell, const GridShape& to) {
  std::array<int, 3> index = Indices(from, cell);
  for (int& i : index) i = static_cast<int>(std::floor(1.0 * i * to.x / from.x + 0.5));
  return Cell(to, index);
}

inline Field Downsample(const Box& box, const Field& field) {
  const double radius = box.n == box.fine_n ? 0 : 0.620350491 * box.cell_size();
  const Field smooth =
      Multiply(box, Fine(box), field, [&](const Vector& k) { return TopHat(Norm(k) * radius); });
  Field coarse(box.cells());
  for (int cell = 0; cell < box.cells(); ++cell) {
    coarse[cell] = smooth[Nearest(Coarse(box), cell, Fine(box))];
  }
  return coarse;
}

inline Field SecondOrderSource(const Box& box, const Field& density) {
  const auto tide = [&](int a, int b) {
    return Multiply(box, Fine(box), density, [a, b](const Vector& k) {
      return Norm(k) == 0 ? 0 : -k[a] * k[b] / std::pow(Norm(k), 2);
    });
  };
  const std::array<Field, 3> diagonal = {tide(0, 0), tide(1, 1), tide(2, 2)};
  Field source(density.size());
  for (int a = 0; a < 3; ++a) {
    const int b = (a + 1) % 3;
    const Field cross = tide(a, b);
    for (size_t i = 0; i < source.size(); ++i) {
      source[i] += diagonal[a][i] * diagonal[b][i] - cross[i] * cross[i];
    }
  }
  return source;
}

// The overdensity on `grid` of one particle for each fine sample. `shift` is in Mpc.
inline Field CloudInCell(const Box& box, const GridShape& grid,
                         const std::function<double(int sample)>& mass,
                         const std::function<double(int axis, int cell)>& shift) {
  const double scale = 1.0 * grid.x / box.fine_n;
  std::vector<double> density(grid.cells(), -1);
  for (int sample = 0; sample < box.fine_cells(); ++sample) {
    Vector position;
    for (int axis = 0; axis < 3; ++axis) {
      position[axis] = Indices(Fine(box), sample)[axis] * scale +
                       shift(axis, Nearest(Fine(box), sample, grid)) * grid.x / box.length;
    }
    for (int corner = 0; corner < 8; ++corner) {
      double share = mass(sample) * std::pow(scale, 3);
      std::array<int, 3> node;
      for (int axis = 0; axis < 3; ++axis) {
        node[axis] = static_cast<int>(std::floor(position[axis])) + (corner >> axis & 1);
        share *= 1 - std::abs(position[axis] - node[axis]);
      }
      density[Cell(grid, node)] += share;
    }
  }
  return {density.begin(), density.end()};
}

}  // namespace hearth::reion::slow

#endif  // TESTS_KERNELS_REION_SLOW_FIELDS_H_
