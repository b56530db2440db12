#ifndef KERNELS_DIFFUSE_DIRECT_RUNS_H_
#define KERNELS_DIFFUSE_DIRECT_RUNS_H_

// What the two forms of the direct sum share.

#include "kernels/diffuse/direct_sum.h"

namespace hearth::diffuse {

// One launch, which gives each run's share of F at some of the indices.
struct RunSums {
  Symmetric3 metric;
  DeviceSpan<const SymmetryOperator> operators;
  DeviceSpan<const DirectPlan::Run> runs;
  DeviceSpan<const int32_t> atoms;
  DeviceSpan<const double> occupancies;
  DeviceSpan<const Symmetric3> exponents;
  DeviceSpan<const Fractional> places;
  DeviceSpan<const Miller> indices;
  DeviceSpan<PreciseComplex> shares;  // [run][index]

  // Adds to `share` what one operator gives, from the sum over the run's atoms at its mate.
  __host__ __device__ void AddMate(const DirectPlan::Run& run, const SymmetryOperator& op,
                                   const Miller& index, PreciseComplex sum,
                                   PreciseComplex& share) const {
    const double s_squared = metric.At(op.Rotate(index));
    const double f = run.form_factor.At(s_squared) * Exp(-run.shared_b * s_squared / 4);
    const SineAndCosine turn =
        SinCosOfTurns(static_cast<double>(op.Phase(index)) / SymmetryOperator::kDenominator);
    share.re += f * (sum.re * turn.cosine - sum.im * turn.sine);
    share.im += f * (sum.re * turn.sine + sum.im * turn.cosine);
  }
};

void SumRunsWithSimd(Stream& stream, const RunSums& sums);

}  // namespace hearth::diffuse

#endif  // KERNELS_DIFFUSE_DIRECT_RUNS_H_
