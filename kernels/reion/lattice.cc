#include "kernels/reion/lattice.h"

#include <cmath>
#include <numbers>
#include <numeric>

namespace hearth::reion {

Lattice::Lattice(const Box& box, const GridShape& shape)
    : shape_(shape),
      unit_across_(2 * std::numbers::pi / box.length),
      unit_along_(2 * std::numbers::pi / box.length_z),
      across_(static_cast<float>(unit_across_)),
      along_(static_cast<float>(unit_along_)) {
  const bool cubic_cells = std::abs(box.length_z / box.nz / box.cell_size() - 1) < 1e-9;
  if (!cubic_cells) return;
  const int64_t size_by_mode = table_size();
  const int64_t common = std::gcd(box.n, box.nz);
  across_steps_ = (box.nz / common) * (box.nz / common);
  along_steps_ = (box.n / common) * (box.n / common);
  if (table_size() > size_by_mode) across_steps_ = along_steps_ = 0;
}

void Lattice::Tabulate(absl::FunctionRef<double(double)> f, std::vector<float>& tables) const {
  if (across_steps_ > 0) {
    const double step = unit_across_ * unit_across_ / static_cast<double>(across_steps_);
    for (int64_t i = 0, size = table_size(); i < size; ++i) {
      tables.push_back(static_cast<float>(f(std::sqrt(step * static_cast<double>(i)))));
    }
    return;
  }
  for (int z = 0; z <= shape_.z / 2; ++z) {
    for (int y = 0; y <= shape_.y / 2; ++y) {
      for (int x = 0; x <= shape_.x / 2; ++x) {
        tables.push_back(
            static_cast<float>(f(std::hypot(x * unit_across_, y * unit_across_, z * unit_along_))));
      }
    }
  }
}

}  // namespace hearth::reion
