// In each frame a level's atoms are sorted by place and turned into blobs, which one of three forms
// then sums on the grid. Weights on a grid are in units of the mean atom's.

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>
#include <string>
#include <vector>

#include "kernels/device/algorithms.h"
#include "kernels/device/atomic.cuh"
#include "kernels/device/launch.cuh"
#include "kernels/diffuse/gaussian_blobs.h"
#include "kernels/diffuse/gaussian_bricks.cuh"
#include "kernels/diffuse/gaussian_levels.h"
#include "kernels/diffuse/gaussians.h"
#include "kernels/diffuse/spreading.cuh"

namespace hearth::diffuse {

struct GaussianPlan {
  // In steps of the grid, squared: xx, yy, zz, xy, xz and yz.
  using Covariance = std::array<float, 6>;

  struct Kind {
    int32_t terms;
    std::array<float, kMostGaussianTerms> a;
    std::array<float, kMostGaussianTerms> excess_b;  // Over that of the last and narrowest term.
  };

  struct Atom {
    int32_t index;
    int32_t kind;
    float weight;
    float squared_cut;
    Covariance covariance;  // Of the narrowest term, with the blur.
  };

  struct Grid {
    GridTerm term;
    Covariance unit{};  // For a B of 1 Å^2.
    std::array<int32_t, 3> reach{};
    int32_t most_terms = 0;
    double total_weight = 0;  // Of |weight a|.
    int32_t passes = 1;
    Buffer<Atom> atoms;

    DeviceSpan<const Atom> AtomsOf(int64_t pass) const {
      const int64_t first = atoms.size() * pass / passes;
      return atoms.span().subspan(first, atoms.size() * (pass + 1) / passes - first);
    }
  };

  GaussianSummary summary;
  Buffer<Kind> kinds;
  std::vector<Grid> grids;
};

namespace {

using Atom = GaussianPlan::Atom;
using Covariance = GaussianPlan::Covariance;
using Grid = GaussianPlan::Grid;
using Kind = GaussianPlan::Kind;

constexpr double kBPerVariance = 8 * std::numbers::pi * std::numbers::pi;
constexpr int kLongestReach = 1024;

BlobBins BlobBinsFor(DeviceKind kind, const GridShape& grid) {
  const GridShape size = kind == DeviceKind::kCpu ? GridShape{1, grid.y, 8} : GridShape{4, 8, 8};
  return {size, {(grid.x - 1) / size.x + 1, (grid.y - 1) / size.y + 1, (grid.z - 1) / size.z + 1}};
}

// Rounding can take a fraction that is just below 1 to the length.
__host__ __device__ int PointBelow(double fraction, int length) {
  return std::min(static_cast<int>(fraction * length), length - 1);
}

struct FindBlobBins {
  DeviceSpan<const Atom> atoms;
  DeviceSpan<const Fractional> places;
  GridShape grid;
  BlobBins bins;
  DeviceSpan<uint32_t> keys;
  DeviceSpan<int32_t> order;

  __host__ __device__ void operator()(int64_t i) const {
    const Fractional at = places[atoms[i].index];
    keys[i] = static_cast<uint32_t>(
        bins.Of(PointBelow(at.x, grid.x), PointBelow(at.y, grid.y), PointBelow(at.z, grid.z)));
    order[i] = static_cast<int32_t>(i);
  }
};

struct MakeBlobs {
  DeviceSpan<const Atom> atoms;
  DeviceSpan<const int32_t> order;
  DeviceSpan<const Kind> kinds;
  DeviceSpan<const Fractional> places;
  GridShape grid;
  Covariance unit;
  int32_t stride;
  DeviceSpan<Blob> blobs;
  DeviceSpan<BlobTerm> terms;

  __host__ __device__ void operator()(int64_t i) const {
    const Atom atom = atoms[order[i]];
    const Kind& kind = kinds[atom.kind];
    const Fractional at = places[atom.index];
    Blob blob{};
    blob.point = {PointBelow(at.x, grid.x), PointBelow(at.y, grid.y), PointBelow(at.z, grid.z)};
    blob.offset = {static_cast<float>(at.x * grid.x - blob.point[0]),
                   static_cast<float>(at.y * grid.y - blob.point[1]),
                   static_cast<float>(at.z * grid.z - blob.point[2])};
    blob.terms = static_cast<int16_t>(kind.terms);
    for (int t = 0; t < kind.terms; ++t) {
      Covariance c = atom.covariance;
      for (int k = 0; k < 6; ++k) c[k] += kind.excess_b[t] * unit[k];
      // The variances of x, of z given x, of y given x, and of y given both.
      const float per_x = 1 / c[0];
      const float y_by_x = c[3] * per_x;
      const float z_by_x = c[4] * per_x;
      const float of_z = c[2] - z_by_x * c[4];
      const float of_any_y = c[1] - y_by_x * c[3];
      const float shear = c[5] - y_by_x * c[4];
      const float per_z = 1 / of_z;
      const float per_y = 1 / (of_any_y - shear * shear * per_z);

      constexpr float kExponent = -std::numbers::log2e_v<float> / 2;
      constexpr float kUnitPeak = 0.063493636F;  // (2 pi)^(-3/2).
      constexpr float kRoundingOfNoShear = 2e-7F;
      const bool sheared = fabsf(shear * per_z) > kRoundingOfNoShear;
      blob.sheared |= sheared;
      terms[i * stride + t] = {
          .peak = kUnitPeak * atom.weight * kind.a[t] * sqrtf(per_x * per_y * per_z),
          .xx = kExponent * per_x,
          .zz = kExponent * per_z,
          .yy = kExponent * per_y,
          .z_by_x = z_by_x,
          .y_by_x = y_by_x,
          .y_by_z = sheared ? shear * per_z : 0};
      if (t == 0) {
        blob.per_reach = sqrtf(per_x / atom.squared_cut);
        blob.half_y = sqrtf(atom.squared_cut * of_any_y);
        blob.half_z = sqrtf(atom.squared_cut * of_z);
        blob.y_by_x = y_by_x;
        blob.z_by_x = z_by_x;
      }
    }
    blobs[i] = blob;
  }
};

// Owns what a Blobs points to.
class SortedBlobs {
 public:
  SortedBlobs(Stream& stream, const GaussianPlan& plan, const Grid& grid,
              DeviceSpan<const Atom> atoms, DeviceSpan<const Fractional> places) {
    const GridShape& shape = grid.term.shape;
    const BlobBins bins = BlobBinsFor(stream.kind(), shape);
    const int64_t count = atoms.size();
    Buffer<uint32_t> keys = stream.Allocate<uint32_t>(count);
    Buffer<int32_t> order = stream.Allocate<int32_t>(count);
    ForEach(stream, count, FindBlobBins{atoms, places, shape, bins, keys.span(), order.span()}, 4);
    SortPairs(stream, keys, order,
              static_cast<int>(std::bit_width(static_cast<uint64_t>(bins.count.cells()))));
    starts_ = stream.Allocate<int32_t>(bins.count.cells() + 1);
    ForEach(stream, starts_.size(), FindStarts{keys.span(), starts_.span()}, 10);
    blobs_ = stream.Allocate<Blob>(count);
    terms_ = stream.Allocate<BlobTerm>(count * grid.most_terms);
    ForEach(stream, count,
            MakeBlobs{atoms, order.span(), plan.kinds.span(), places, shape, grid.unit,
                      grid.most_terms, blobs_.span(), terms_.span()},
            30);
    view_ = {shape,          bins,          grid.reach,   grid.most_terms,
             starts_.span(), blobs_.span(), terms_.span()};
  }

  const Blobs& view() const { return view_; }

 private:
  Buffer<int32_t> starts_;
  Buffer<Blob> blobs_;
  Buffer<BlobTerm> terms_;
  Blobs view_;
};

void AddBlobs(Stream& stream, const SpectrumLayout& layout, const GridTerm& term,
              const Blobs& blobs, DeviceSpan<SpectrumRow> spectrum) {
#ifdef HEARTH_SIMT
  if (stream.kind() != DeviceKind::kCpu) {
    Buffer<float> cells = stream.Allocate<float>(blobs.grid.cells());
    ForEachBlock(stream, GatherBricks::Bricks(blobs.grid).cells(),
                 GatherBricks{blobs, cells.span()});
    return AddGrid(stream, layout, term, cells.span(), spectrum);
  }
#endif
  AddPlanes(
      stream, layout, term, PlaneOrder::kRowsAlongY,
      [&](int x, const Plane& plane) { return FillPlaneWithBlobs(blobs, x, plane); }, spectrum);
}

// The plain form. It sums in fixed point, so that the order does not matter.
struct ScatterBlob {
  Blobs from;
  double scale;
  DeviceSpan<int64_t> sums;

  __host__ __device__ void operator()(int64_t index) const {
    const Blob blob = from.blobs[index];
    const BlobTerm* terms = &from.terms[index * from.stride];
    const GridShape& grid = from.grid;
    for (int i = -from.reach[0]; i <= from.reach[0]; ++i) {
      const float x = static_cast<float>(i) - blob.offset[0];
      if (!blob.Reaches(x)) continue;
      const float centre_y = blob.offset[1] + blob.y_by_x * x;
      const float centre_z = blob.offset[2] + blob.z_by_x * x;
      const float half_y = blob.Taper(x) * blob.half_y;
      const float half_z = blob.Taper(x) * blob.half_z;
      const int64_t plane = int64_t{WrapPoint(blob.point[0] + i, grid.x)} * grid.y;
      for (int j = Above(centre_y - half_y); j < Above(centre_y + half_y); ++j) {
        const int64_t row = (plane + WrapPoint(blob.point[1] + j, grid.y)) * grid.z;
        for (int k = Above(centre_z - half_z); k < Above(centre_z + half_z); ++k) {
          double value = 0;
          for (int t = 0; t < blob.terms; ++t) {
            const BlobTerm::Line line = terms[t].LineAt(x, static_cast<float>(k) - blob.offset[2]);
            value += terms[t].peak * line.At(static_cast<float>(j) - blob.offset[1]);
          }
          AtomicAdd(sums[row + WrapPoint(blob.point[2] + k, grid.z)],
                    static_cast<int64_t>(value * scale));
        }
      }
    }
  }

  __host__ __device__ static int Above(float x) { return static_cast<int>(floorf(x)) + 1; }
};

Covariance Rounded(const Symmetric3& s) {
  return {static_cast<float>(s.xx), static_cast<float>(s.yy), static_cast<float>(s.zz),
          static_cast<float>(s.xy), static_cast<float>(s.xz), static_cast<float>(s.yz)};
}

Symmetric3 AddScaled(const Symmetric3& s, double scale, const Symmetric3& t) {
  return {s.xx + scale * t.xx, s.yy + scale * t.yy, s.zz + scale * t.zz,
          s.xy + scale * t.xy, s.xz + scale * t.xz, s.yz + scale * t.yz};
}

Grid MakeGrid(Stream& stream, const Cell& cell, const Scatterers& scatterers, const Levels& levels,
              int32_t number) {
  const Level& level = levels.levels[number];
  const Matrix3 steps = {{{1.0 * level.grid.x, 0, 0},  //
                          {0, 1.0 * level.grid.y, 0},
                          {0, 0, 1.0 * level.grid.z}}};
  const Matrix3 u_to_steps =
      Product(steps, scatterers.u_to_fractional.value_or(cell.ToFractional()));
  const Symmetric3 unit =
      AddScaled({}, 1 / kBPerVariance, Transformed(steps, cell.ReciprocalMetric()));
  Grid grid;
  grid.term.shape = level.grid;
  grid.term.d_min = level.d_min;
  grid.term.factor = {.terms = 1, .a = {levels.mean_weight}, .b = {-level.blur}};
  grid.unit = Rounded(unit);
  grid.passes = level.passes;

  std::vector<Atom> atoms;
  atoms.reserve(std::ranges::count(levels.atoms, number, &LevelledAtom::level));
  Vector3 widest{};
  for (const LevelledAtom& member : levels.atoms) {
    if (member.level != number) continue;
    const Scatterer& atom = scatterers.atoms[member.index];
    const std::vector<GaussianTerm>& terms = levels.kinds[atom.kind];
    const double b = level.blur + terms.back().b;
    const Symmetric3 covariance = atom.anisotropic()
                                      ? AddScaled(Transformed(u_to_steps, atom.u), b, unit)
                                      : AddScaled({}, b + atom.b, unit);
    const double weight = atom.occupancy / levels.mean_weight;
    atoms.push_back({member.index, atom.kind, static_cast<float>(weight),
                     static_cast<float>(member.squared_cut), Rounded(covariance)});

    const Symmetric3 outer = AddScaled(covariance, terms.front().b - terms.back().b, unit);
    const Vector3 variances = {outer.xx, outer.yy, outer.zz};
    for (int axis = 0; axis < 3; ++axis) {
      const double squared_reach = member.squared_cut * variances[axis];
      if (!(squared_reach <= kLongestReach * kLongestReach)) {
        stream.Fail(absl::InvalidArgumentError(
            "the B or U of scatterer " + std::to_string(member.index + 1) + " spreads it over " +
            std::to_string(std::llround(std::min(1e18, 2 * std::sqrt(squared_reach)))) +
            " steps of the grid, and the limit is " + std::to_string(2 * kLongestReach) +
            "; leave it out with --bmax or a selection, or use --direct"));
        return grid;
      }
      widest[axis] = std::max(widest[axis], squared_reach);
    }
    grid.most_terms = std::max(grid.most_terms, static_cast<int32_t>(terms.size()));
    for (const GaussianTerm& term : terms) grid.total_weight += std::fabs(weight * term.a);
  }
  for (int axis = 0; axis < 3; ++axis) {
    grid.reach[axis] = static_cast<int32_t>(std::sqrt(widest[axis])) + 1;
  }
  grid.atoms = stream.ToDevice(atoms);
  return grid;
}

}  // namespace

std::shared_ptr<const GaussianPlan> MakeGaussianPlan(Stream& stream, const Sphere& sphere,
                                                     const Scatterers& scatterers,
                                                     std::span<const int32_t> members,
                                                     const Settings& settings) {
  const Levels levels = ChooseLevels(sphere, scatterers, members, settings);
  std::vector<Kind> kinds;
  for (const std::vector<GaussianTerm>& terms : levels.kinds) {
    Kind& kind = kinds.emplace_back();
    for (const GaussianTerm& term : terms) {
      kind.a[kind.terms] = static_cast<float>(term.a);
      kind.excess_b[kind.terms++] = static_cast<float>(term.b - terms.back().b);
    }
  }
  auto plan = std::make_shared<GaussianPlan>();
  plan->kinds = stream.ToDevice(kinds);
  plan->summary = {.grid = levels.levels.empty() ? sphere.Grid(levels.rate) : levels.levels[0].grid,
                   .rate = levels.rate,
                   .grids = static_cast<int32_t>(levels.levels.size()),
                   .bytes = plan->kinds.bytes()};
  for (int32_t number = 0; number < plan->summary.grids; ++number) {
    plan->grids.push_back(MakeGrid(stream, sphere.cell, scatterers, levels, number));
    plan->summary.bytes += plan->grids.back().atoms.bytes();
  }
  return plan;
}

GaussianSummary Summarise(const GaussianPlan& plan) { return plan.summary; }

void AddGaussians(Stream& stream, const GaussianPlan& plan, const SpectrumLayout& layout,
                  DeviceSpan<const Fractional> places, DeviceSpan<SpectrumRow> spectrum) {
  for (const Grid& grid : plan.grids) {
    for (int32_t pass = 0; pass < grid.passes && stream.ok(); ++pass) {
      const SortedBlobs sorted(stream, plan, grid, grid.AtomsOf(pass), places);
      AddBlobs(stream, layout, grid.term, sorted.view(), spectrum);
    }
  }
}

void AddGaussiansPlainly(Stream& stream, const GaussianPlan& plan, const SpectrumLayout& layout,
                         DeviceSpan<const Fractional> places, DeviceSpan<SpectrumRow> spectrum) {
  for (const Grid& grid : plan.grids) {
    const SortedBlobs sorted(stream, plan, grid, grid.atoms.span(), places);
    const int64_t points = grid.term.shape.cells();
    // A term's values add up to about its weight, so no sum can overflow.
    const double scale = 0x1p61 / grid.total_weight;
    Buffer<int64_t> sums = stream.AllocateZeros<int64_t>(points);
    ForEach(stream, grid.atoms.size(), ScatterBlob{sorted.view(), scale, sums.span()}, 10000);
    Buffer<float> cells = stream.Allocate<float>(points);
    ForEach(stream, points, FromFixedPoint{sums.span(), scale, cells.span()});
    AddGrid(stream, layout, grid.term, cells.span(), spectrum);
  }
}

double GaussianCost(const Sphere& sphere, const Scatterers& scatterers,
                    std::span<const int32_t> members, const Settings& settings) {
  return ChooseLevels(sphere, scatterers, members, settings).cost;
}

GaussianFootprint EstimateGaussians(DeviceKind kind, const Sphere& sphere, int64_t atoms,
                                    const Settings& settings) {
  constexpr int64_t kElements = 128;
  // Keys and order, the sort's copies of them, and the blob.
  constexpr int64_t kScratchPerAtom = 20 + sizeof(Blob) + kMostGaussianTerms * sizeof(BlobTerm);
  const GridShape grid = sphere.Grid(CandidateRates(sphere, settings).back());
  const int64_t words =
      BlobBinsFor(kind, grid).count.cells() + 1 + (kind == DeviceKind::kCpu ? 0 : grid.cells());
  return {.grid = grid,
          .plan_bytes = atoms * int64_t{sizeof(Atom)} + kElements * int64_t{sizeof(Kind)},
          .scratch_bytes = atoms * kScratchPerAtom + 4 * words + TransformBytes(kind, grid)};
}

}  // namespace hearth::diffuse
