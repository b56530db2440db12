// Each slab of x-planes deposits into a sheaf of planes of its own, wide enough for the longest
// shift, and the sheaves are added in order. The slabs depend on the data and not on the threads.

#include <algorithm>
#include <cmath>
#include <cstring>
#include <vector>

#include "kernels/device/cpu/parallel.h"
#include "kernels/reion/deposit.h"

namespace hearth::reion {
namespace {

// Three nodes along z, and a lane to spare. Every 64-bit processor has vectors this wide.
using Quad = float __attribute__((vector_size(16)));
using Nodes = std::array<Quad, 3>;

constexpr int kThinnestSlab = 4;
constexpr int kRowPadding = 3;  // For the Quad of the last cell, which is wrapped afterwards.

struct Slabs {
  // No block lands more than `reach` planes away.
  Slabs(const GridShape& shape, int longest_reach)
      : grid(shape),
        count(std::max(1, grid.x / std::max(kThinnestSlab, longest_reach))),
        reach(count == 1 ? 0 : longest_reach),
        planes(count == 1 ? grid.x : std::min(grid.x, (grid.x - 1) / count + 2 * reach + 3)),
        row(grid.z + kRowPadding) {}

  int First(int64_t slab) const { return static_cast<int>(slab * grid.x / count); }
  int64_t sheaf_floats() const { return int64_t{planes} * grid.y * row; }

  // The plane of a slab's sheaf that stands for the grid's plane `x`, if it is below `planes`.
  int64_t PlaneFor(int64_t slab, int x) const { return Wrap(x - First(slab) + reach, grid.x); }

  GridShape grid;
  int count;
  int reach;
  int planes;  // In each sheaf.
  int64_t row;
};

int Reach(Stream& stream, const Deposit& deposit) {
  const int64_t plane = deposit.grid.cells() / deposit.grid.x;
  std::vector<float> longest(deposit.grid.x);
  ParallelFor(stream, deposit.grid.x, 1 + 16384 / plane, [&](int64_t begin, int64_t end) {
    for (int64_t x = begin; x < end; ++x) {
      float most = 0;
      for (int64_t cell = x * plane; cell < (x + 1) * plane; ++cell) {
        most = std::max(most, std::abs(deposit.Shift(0, cell)));
      }
      longest[x] = most;
    }
  });
  return static_cast<int>(std::ranges::max(longest) + 0.5F) + 1;
}

// Deposit::Shares, in one vector.
Quad Shares(const Deposit& deposit, const Landing& landing, int index) {
  const Quad gap =
      Quad{0, 1, 2, 3} - (landing.fraction + static_cast<float>(index) * deposit.spacing);
  const Quad share = 1 - (gap > -gap ? gap : -gap);
  return share > 0 ? share : 0;
}

// Deposits the blocks of one row of cells. Each has Side samples along each axis, or any number if
// Side is 0.
template <int Side>
class RowDeposit {
 public:
  RowDeposit(const Deposit& deposit, const Slabs& slabs, int64_t slab, float* sheaf)
      : deposit_(deposit), slabs_(slabs), slab_(slab), sheaf_(sheaf) {}

  __attribute__((flatten)) void Run(int x, int y) {
    const Deposit deposit = deposit_;
    const GridShape& fine = deposit.fine;
    const BlockSide side_x = deposit.across[x];
    const BlockSide side_y = deposit.across[y];
    rows_.clear();
    for (int i = 0; i < side_x.count; ++i) {
      for (int j = 0; j < side_y.count; ++j) {
        const int64_t row =
            int64_t{Wrap(side_x.first + i, fine.x)} * fine.y + Wrap(side_y.first + j, fine.y);
        rows_.push_back(&deposit.fine_density[row * fine.z]);
      }
    }
    for (int z = 0; z < deposit.grid.z; ++z) {
      const int64_t cell = (int64_t{x} * deposit.grid.y + y) * deposit.grid.z + z;
      const BlockSide side_z = deposit.along[z];
      const Landing at_x = Deposit::Land(side_x, deposit.Shift(0, cell));
      const Landing at_y = Deposit::Land(side_y, deposit.Shift(1, cell));
      const Landing at_z = Deposit::Land(side_z, deposit.Shift(2, cell));
      std::array<Nodes, 3> mass{};
      for (int i = 0; i < Count(side_x); ++i) {
        Nodes sheet{};
        for (int j = 0; j < Count(side_y); ++j) {
          const Quad line = Line(deposit, rows_[i * Count(side_y) + j], side_z, at_z);
          const Quad shares = Shares(deposit, at_y, j);
          for (int b = 0; b < 3; ++b) sheet[b] += shares[b] * line;
        }
        const Quad shares = Shares(deposit, at_x, i);
        for (int a = 0; a < 3; ++a) {
          for (int b = 0; b < 3; ++b) mass[a][b] += shares[a] * sheet[b];
        }
      }
      Add(mass, x + at_x.offset, y + at_y.offset, z + at_z.offset);
    }
  }

 private:
  static int Count(const BlockSide& side) { return Side > 0 ? Side : side.count; }

  static Quad Line(const Deposit& deposit, const float* row, const BlockSide& side,
                   const Landing& landing) {
    Quad uniform{};
    Quad excess{};
    for (int k = 0; k < Count(side); ++k) {
      const int z = side.first + k;
      const Quad shares = Shares(deposit, landing, k);
      uniform += shares;
      excess += row[z < 0 ? z + deposit.fine.z : z] * (deposit.initial_growth * shares);
    }
    return uniform + excess;
  }

  void Add(const std::array<Nodes, 3>& mass, int x, int y, int z) const {
    const Slabs slabs = slabs_;
    float* first = sheaf_ + Wrap(z, slabs.grid.z);
    std::array<int64_t, 3> rows;
    for (int b = 0; b < 3; ++b) rows[b] = Wrap(y + b, slabs.grid.y) * slabs.row;
    for (int a = 0; a < 3; ++a) {
      float* plane = first + Wrap(x + a - origin_, slabs.grid.x) * slabs.row * slabs.grid.y;
      for (int b = 0; b < 3; ++b) {
        Quad nodes;
        std::memcpy(&nodes, plane + rows[b], sizeof(Quad));
        nodes += mass[a][b];
        std::memcpy(plane + rows[b], &nodes, sizeof(Quad));
      }
    }
  }

  const Deposit& deposit_;
  const Slabs slabs_;
  const int64_t slab_;
  float* const sheaf_;
  const int origin_ = slabs_.First(slab_) - slabs_.reach;
  std::vector<const float*> rows_;  // The fine rows that the blocks lie in.
};

template <int Side>
void DepositSlab(const Deposit& deposit, const Slabs& slabs, int64_t slab, float* sheaf) {
  std::fill_n(sheaf, slabs.sheaf_floats(), 0.0F);
  RowDeposit<Side> rows(deposit, slabs, slab, sheaf);
  for (int x = slabs.First(slab); x < slabs.First(slab + 1); ++x) {
    for (int y = 0; y < slabs.grid.y; ++y) rows.Run(x, y);
  }
}

void GatherPlane(const Slabs& slabs, const float* sheaves, int x, float mean_mass, float* density) {
  const GridShape grid = slabs.grid;
  const int64_t cells = int64_t{grid.y} * grid.z;
  std::fill_n(density, cells, 0.0F);
  for (int slab = 0; slab < slabs.count; ++slab) {
    const int64_t plane = slabs.PlaneFor(slab, x);
    if (plane >= slabs.planes) continue;
    const float* from = sheaves + slab * slabs.sheaf_floats() + plane * grid.y * slabs.row;
    for (float* to = density; to < density + cells; to += grid.z, from += slabs.row) {
      for (int z = 0; z < grid.z; ++z) to[z] += from[z];
      for (int z = 0; z < 2; ++z) to[Wrap(z, grid.z)] += from[grid.z + z];
    }
  }
  for (int64_t i = 0; i < cells; ++i) density[i] = (density[i] - mean_mass) / mean_mass;
}

}  // namespace

void DepositBySlabs(Stream& stream, const Deposit& deposit, DeviceSpan<float> density) {
  const GridShape& grid = deposit.grid;
  const Slabs slabs(grid, Reach(stream, deposit));
  Buffer<float> buffer = stream.Allocate<float>(slabs.count * slabs.sheaf_floats());
  float* sheaves = buffer.span().data();
  const bool usual = deposit.fine == GridShape{3 * grid.x, 3 * grid.y, 3 * grid.z};
  ParallelFor(stream, slabs.count, 1, [&](int64_t begin, int64_t end) {
    for (int64_t slab = begin; slab < end; ++slab) {
      (usual ? DepositSlab<3> : DepositSlab<0>)(deposit, slabs, slab,
                                                sheaves + slab * slabs.sheaf_floats());
    }
  });
  const int64_t plane = grid.cells() / grid.x;
  ParallelFor(stream, grid.x, 1 + 8192 / plane, [&](int64_t begin, int64_t end) {
    for (int64_t x = begin; x < end; ++x) {
      GatherPlane(slabs, sheaves, static_cast<int>(x), deposit.mean_mass(), &density[x * plane]);
    }
  });
}

// A sheaf has at most its slab, twice as much for the reach, and 3 planes for a slab of 4 or more.
int64_t SlabBytes(const GridShape& grid) {
  return 4 * int64_t{grid.x} * grid.y * (grid.z + kRowPadding) * int64_t{sizeof(float)};
}

}  // namespace hearth::reion
