// Each lane has an atom. A task takes one run and a few hundred mates, a tile of atoms at a time.
// exp(2 pi i h . x) is a product of one factor for each axis. Where the mates are close together,
// as in a sorted list, those factors are tabulated.

#include <algorithm>
#include <array>
#include <numbers>
#include <span>
#include <vector>

#include "kernels/device/cpu/parallel.h"
#include "kernels/diffuse/direct_runs.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/diffuse/direct_sum_simd.cc"
#include "hwy/foreach_target.h"
#include "hwy/highway.h"
// It follows highway.h.
#include "hwy/contrib/math/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace hearth::diffuse::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;
using Tag = hn::CappedTag<double, 8>;
using Vector = hn::Vec<Tag>;
constexpr int kWidth = static_cast<int>(hn::MaxLanes(Tag()));
constexpr int kTile = 64;

using Lanes = std::array<double, kTile>;

struct Phasor {
  Vector re;
  Vector im;
};

struct alignas(64) Phasors {
  Lanes re;
  Lanes im;

  HWY_INLINE Phasor Get(int i) const { return {hn::Load(Tag(), &re[i]), hn::Load(Tag(), &im[i])}; }
  HWY_INLINE void Put(int i, Phasor value) {
    hn::Store(value.re, Tag(), &re[i]);
    hn::Store(value.im, Tag(), &im[i]);
  }
};

// Atoms past the run's end have no occupancy.
struct alignas(64) Tile {
  std::array<Lanes, 3> place;
  Lanes occupancy;
  std::array<Lanes, 6> exponent;
  int count;  // Rounded up to whole vectors.
};

HWY_INLINE Vector Splat(double value) { return hn::Set(Tag(), value); }
HWY_INLINE Vector At(const Lanes& lanes, int i) { return hn::Load(Tag(), &lanes[i]); }

HWY_INLINE Phasor Times(Phasor a, Phasor b) {
  return {hn::NegMulAdd(a.im, b.im, a.re * b.re), hn::MulAdd(a.im, b.re, a.re * b.im)};
}

HWY_NOINLINE void Multiply(const Phasors& a, const Phasors& b, int count, Phasors& product) {
  for (int i = 0; i < count; i += kWidth) product.Put(i, Times(a.Get(i), b.Get(i)));
}

// exp(2 pi i turns), within 1e-14: Taylor's series at a quarter of the angle, squared twice.
HWY_INLINE Phasor Turn(Vector turns) {
  const Vector x = (turns - hn::Round(turns)) * Splat(std::numbers::pi / 2);
  const Vector z = x * x;
  Vector sine = Splat(-1.0 / 1307674368000);
  Vector cosine = Splat(-1.0 / 87178291200);
  double factorial = 6227020800;
#pragma GCC unroll 7
  for (int power = 13; power > 0; power -= 2) {
    const double sign = power % 4 == 1 ? 1 : -1;
    sine = hn::MulAdd(sine, z, Splat(sign / factorial));
    cosine = hn::MulAdd(cosine, z, Splat(sign * power / factorial));
    factorial /= std::max(1, power * (power - 1));
  }
  const Phasor quarter = {cosine, sine * x};
  const Phasor half = Times(quarter, quarter);
  return Times(half, half);
}

HWY_NOINLINE void TurnEach(const Lanes& places, double index, int count, Phasors& phasors) {
  for (int i = 0; i < count; i += kWidth) phasors.Put(i, Turn(At(places, i) * Splat(index)));
}

void LoadTile(const RunSums& sums, const DirectPlan::Run& run, int32_t first, Tile& tile) {
  const int count = std::min(kTile, run.first + run.count - first);
  tile.count = (count + kWidth - 1) / kWidth * kWidth;
  for (int i = 0; i < tile.count; ++i) {
    const int32_t atom = first + std::min(i, count - 1);
    const Fractional& place = sums.places[sums.atoms[atom]];
    tile.place[0][i] = place.x;
    tile.place[1][i] = place.y;
    tile.place[2][i] = place.z;
    tile.occupancy[i] = i < count ? sums.occupancies[atom] : 0;
    if (run.shares_b) continue;
    const Symmetric3& e = sums.exponents[atom];
    const std::array<double, 6> parts = {e.xx, e.yy, e.zz, e.xy, e.xz, e.yz};
    for (int part = 0; part < 6; ++part) tile.exponent[part][i] = parts[part];
  }
}

void Weigh(const Tile& tile, const Miller& mate, Lanes& weights) {
  const double h = mate.h;
  const double k = mate.k;
  const double l = mate.l;
  const std::array<double, 6> products = {h * h, k * k, l * l, 2 * h * k, 2 * h * l, 2 * k * l};
  for (int i = 0; i < tile.count; i += kWidth) {
    Vector exponent = hn::Zero(Tag());
    for (int part = 0; part < 6; ++part) {
      exponent = hn::NegMulAdd(Splat(products[part]), At(tile.exponent[part], i), exponent);
    }
    exponent = hn::Min(hn::Max(exponent, Splat(-600)), Splat(600));
    hn::Store(At(tile.occupancy, i) * hn::Exp(Tag(), exponent), Tag(), &weights[i]);
  }
}

// The factors of one axis, for the indices from `low` to `high`.
class AxisTable {
 public:
  AxisTable(std::span<const Miller> mates, int32_t Miller::* axis)
      : low_(std::ranges::min(mates, {}, axis).*axis),
        size_(int64_t{std::ranges::max(mates, {}, axis).*axis} - low_ + 1) {}

  int64_t size() const { return size_; }
  const Phasors& operator[](int32_t index) const { return rows_[index - low_]; }

  void Fill(const Lanes& places, int count) {
    rows_.resize(size_);
    Phasors step;
    TurnEach(places, 1, count, step);
    TurnEach(places, low_, count, rows_[0]);
    for (int64_t row = 1; row < size_; ++row) Multiply(rows_[row - 1], step, count, rows_[row]);
  }

 private:
  int32_t low_;
  int64_t size_;
  std::vector<Phasors> rows_;
};

// phasor(i) gives those of the vector of atoms that starts at i.
template <class F>
HWY_INLINE void AddTile(int count, const Lanes& weights, const F& phasor, PreciseComplex& sum) {
  Phasor total = {hn::Zero(Tag()), hn::Zero(Tag())};
  for (int i = 0; i < count; i += kWidth) {
    const Phasor term = phasor(i);
    total = {hn::MulAdd(At(weights, i), term.re, total.re),
             hn::MulAdd(At(weights, i), term.im, total.im)};
  }
  sum.re += hn::GetLane(hn::SumOfLanes(Tag(), total.re));
  sum.im += hn::GetLane(hn::SumOfLanes(Tag(), total.im));
}

struct FromPlaces {
  const Tile& tile;
  Miller mate;

  HWY_INLINE Phasor operator()(int i) const {
    return Turn(hn::MulAdd(
        Splat(mate.h), At(tile.place[0], i),
        hn::MulAdd(Splat(mate.k), At(tile.place[1], i), Splat(mate.l) * At(tile.place[2], i))));
  }
};

struct FromTables {
  const Phasors& h_and_k;
  const Phasors& l;

  HWY_INLINE Phasor operator()(int i) const { return Times(h_and_k.Get(i), l.Get(i)); }
};

void SumRun(const RunSums& sums, int64_t run_index, int64_t first_index, int64_t count) {
  const DirectPlan::Run& run = sums.runs[run_index];
  const std::span<const Miller> indices(&sums.indices[first_index], count);
  std::vector<Miller> mates;
  for (int64_t op = 0; op < sums.operators.size(); ++op) {
    for (const Miller& index : indices) mates.push_back(sums.operators[op].Rotate(index));
  }
  std::array<AxisTable, 3> tables = {AxisTable(mates, &Miller::h), AxisTable(mates, &Miller::k),
                                     AxisTable(mates, &Miller::l)};
  const bool tabulated = tables[0].size() + tables[1].size() + tables[2].size() < std::ssize(mates);

  std::vector<PreciseComplex> of_mate(mates.size(), PreciseComplex{0, 0});
  Tile tile;
  Phasors h_and_k;
  alignas(64) Lanes damped;
  const Lanes& weights = run.shares_b ? tile.occupancy : damped;
  for (int32_t first = run.first; first < run.first + run.count; first += kTile) {
    LoadTile(sums, run, first, tile);
    for (int axis = 0; tabulated && axis < 3; ++axis)
      tables[axis].Fill(tile.place[axis], tile.count);
    for (size_t i = 0; i < mates.size(); ++i) {
      const Miller& m = mates[i];
      if (!run.shares_b) Weigh(tile, m, damped);
      if (!tabulated) {
        AddTile(tile.count, weights, FromPlaces{tile, m}, of_mate[i]);
        continue;
      }
      if (i == 0 || m.h != mates[i - 1].h || m.k != mates[i - 1].k) {
        Multiply(tables[0][m.h], tables[1][m.k], tile.count, h_and_k);
      }
      AddTile(tile.count, weights, FromTables{h_and_k, tables[2][m.l]}, of_mate[i]);
    }
  }
  for (int64_t i = 0; i < count; ++i) {
    PreciseComplex share = {0, 0};
    for (int64_t op = 0; op < sums.operators.size(); ++op) {
      sums.AddMate(run, sums.operators[op], indices[i], of_mate[op * count + i], share);
    }
    sums.shares[run_index * sums.indices.size() + first_index + i] = share;
  }
}

}  // namespace
}  // namespace hearth::diffuse::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace hearth::diffuse {
namespace {

HWY_EXPORT(SumRun);

}  // namespace

void SumRunsWithSimd(Stream& stream, const RunSums& sums) {
  constexpr int64_t kMatesPerTask = 2048;
  const int64_t per_task = 1 + kMatesPerTask / sums.operators.size();
  const int64_t tasks_per_run = (sums.indices.size() + per_task - 1) / per_task;
  ParallelFor(stream, sums.runs.size() * tasks_per_run, 1, [&](int64_t begin, int64_t end) {
    for (int64_t task = begin; task < end; ++task) {
      const int64_t first = task % tasks_per_run * per_task;
      HWY_DYNAMIC_DISPATCH(SumRun)(sums, task / tasks_per_run, first,
                                   std::min(per_task, sums.indices.size() - first));
    }
  });
}

}  // namespace hearth::diffuse
#endif
