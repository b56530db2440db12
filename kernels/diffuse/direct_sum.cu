#include <algorithm>
#include <numbers>
#include <numeric>

#include "kernels/device/launch.cuh"
#include "kernels/diffuse/direct_runs.h"
#include "kernels/diffuse/direct_sum.h"

namespace hearth::diffuse {
namespace {

// Short enough to share out a few indices, and long enough to repay a form factor. A GPU has far
// more threads to fill.
constexpr int32_t kRunAtoms = 2048;
constexpr int32_t kRunAtomsOnAGpu = 256;

struct SumRun {
  RunSums sums;

  __host__ __device__ void operator()(int64_t i) const {
    const DirectPlan::Run& run = sums.runs[i / sums.indices.size()];
    const Miller index = sums.indices[i % sums.indices.size()];
    PreciseComplex share = {0, 0};
    for (int64_t op = 0; op < sums.operators.size(); ++op) {
      const Miller mate = sums.operators[op].Rotate(index);
      PreciseComplex sum = {0, 0};
      for (int32_t atom = run.first; atom < run.first + run.count; ++atom) {
        const Fractional place = sums.places[sums.atoms[atom]];
        const SineAndCosine turn =
            SinCosOfTurns(mate.h * place.x + mate.k * place.y + mate.l * place.z);
        double weight = sums.occupancies[atom];
        if (!run.shares_b) weight *= Exp(-sums.exponents[atom].At(mate));
        sum = {sum.re + weight * turn.cosine, sum.im + weight * turn.sine};
      }
      sums.AddMate(run, sums.operators[op], index, sum, share);
    }
    sums.shares[i] = share;
  }
};

struct AddShares {
  DeviceSpan<const PreciseComplex> shares;
  DeviceSpan<PreciseComplex> f;

  __host__ __device__ void operator()(int64_t index) const {
    PreciseComplex sum = {0, 0};
    for (int64_t i = index; i < shares.size(); i += f.size()) {
      sum = {sum.re + shares[i].re, sum.im + shares[i].im};
    }
    f[index] = sum;
  }
};

Buffer<PreciseComplex> SumInBatches(Stream& stream, const DirectPlan& plan, const Frame& frame,
                                    DeviceSpan<const Miller> indices, bool plainly) {
  const int64_t terms_per_launch = stream.kind() == DeviceKind::kCpu ? 200'000'000 : 4'000'000'000;
  const int64_t terms_per_index = std::max<int64_t>(1, plan.atoms.size() * plan.operators.size());
  const int64_t runs = plan.runs.size();
  const int64_t room = kDirectSumScratchBytes / int64_t{sizeof(PreciseComplex)};
  const int64_t batch = std::max<int64_t>(
      1, std::min({terms_per_launch / terms_per_index, room / (runs + 1), indices.size()}));

  const Buffer<Fractional> places = Fractionalise(stream, frame, plan.atoms.size());
  Buffer<PreciseComplex> shares = stream.Allocate<PreciseComplex>(runs * batch);
  Buffer<PreciseComplex> f = stream.Allocate<PreciseComplex>(indices.size());
  for (int64_t first = 0; first < indices.size() && stream.ok(); first += batch) {
    const int64_t count = std::min(batch, indices.size() - first);
    const RunSums sums{plan.metric,
                       plan.operators,
                       plan.runs,
                       plan.atoms,
                       plan.occupancies,
                       plan.exponents,
                       places,
                       indices.subspan(first, count),
                       shares.span().subspan(0, runs * count)};
    if (plainly) {
      ForEach(stream, runs * count, SumRun{sums}, /*cost=*/8 * int64_t{kRunAtoms});
    } else {
      SumRunsWithSimd(stream, sums);
    }
    ForEach(stream, count, AddShares{sums.shares, f.span().subspan(first, count)}, /*cost=*/runs);
    // A host that queued every batch would then wait for them all, and could not be cancelled.
    if (first + count < indices.size()) stream.Synchronize().IgnoreError();
  }
  return f;
}

Symmetric3 Scaled(double factor, const Symmetric3& m) {
  return {factor * m.xx, factor * m.yy, factor * m.zz, factor * m.xy, factor * m.xz, factor * m.yz};
}

}  // namespace

int64_t DirectPlan::bytes() const {
  return operators.bytes() + runs.bytes() + atoms.bytes() + occupancies.bytes() + exponents.bytes();
}

std::vector<std::optional<double>> SharedBs(const Scatterers& scatterers) {
  std::vector<std::optional<double>> shared(scatterers.form_factors.size(), 0.0);
  for (const Scatterer& atom : scatterers.atoms) shared[atom.kind] = atom.b;
  for (const Scatterer& atom : scatterers.atoms) {
    if (atom.anisotropic() || shared[atom.kind] != atom.b) shared[atom.kind].reset();
  }
  return shared;
}

DirectPlan MakeDirectPlan(Stream& stream, const Crystal& crystal, const Scatterers& scatterers) {
  const std::vector<std::optional<double>> shared = SharedBs(scatterers);
  std::vector<std::vector<int32_t>> of_kind(shared.size());
  for (int32_t atom = 0; atom < std::ssize(scatterers.atoms); ++atom) {
    of_kind[scatterers.atoms[atom].kind].push_back(atom);
  }
  const int32_t run_atoms = stream.kind() == DeviceKind::kCpu ? kRunAtoms : kRunAtomsOnAGpu;
  std::vector<DirectPlan::Run> runs;
  std::vector<int32_t> atoms;
  for (size_t kind = 0; kind < shared.size(); ++kind) {
    const auto count = static_cast<int32_t>(of_kind[kind].size());
    for (int32_t first = 0; first < count; first += run_atoms) {
      runs.push_back({.form_factor = scatterers.form_factors[kind],
                      .shares_b = shared[kind].has_value(),
                      .shared_b = shared[kind].value_or(0),
                      .first = static_cast<int32_t>(atoms.size()) + first,
                      .count = std::min(run_atoms, count - first)});
    }
    atoms.insert(atoms.end(), of_kind[kind].begin(), of_kind[kind].end());
  }

  const Symmetric3 metric = crystal.cell.ReciprocalMetric();
  const Matrix3 to_fractional = scatterers.u_to_fractional.value_or(crystal.cell.ToFractional());
  const bool all_share = std::ranges::all_of(runs, &DirectPlan::Run::shares_b);
  std::vector<double> occupancies;
  std::vector<Symmetric3> exponents;
  for (const int32_t index : atoms) {
    const Scatterer& atom = scatterers.atoms[index];
    occupancies.push_back(atom.occupancy);
    if (all_share) continue;
    constexpr double kTwoPiSquared = 2 * std::numbers::pi * std::numbers::pi;
    exponents.push_back(atom.anisotropic()
                            ? Scaled(kTwoPiSquared, Transformed(to_fractional, atom.u))
                            : Scaled(atom.b / 4, metric));
  }
  return {.metric = metric,
          .operators = stream.ToDevice(crystal.operators),
          .runs = stream.ToDevice(runs),
          .atoms = stream.ToDevice(atoms),
          .occupancies = stream.ToDevice(occupancies),
          .exponents = stream.ToDevice(exponents)};
}

Buffer<PreciseComplex> DirectSum(Stream& stream, const DirectPlan& plan, const Frame& frame,
                                 DeviceSpan<const Miller> indices) {
  return SumInBatches(stream, plan, frame, indices, stream.kind() != DeviceKind::kCpu);
}

Buffer<PreciseComplex> DirectSumPlainly(Stream& stream, const DirectPlan& plan, const Frame& frame,
                                        DeviceSpan<const Miller> indices) {
  return SumInBatches(stream, plan, frame, indices, true);
}

}  // namespace hearth::diffuse
