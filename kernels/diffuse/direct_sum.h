#ifndef KERNELS_DIFFUSE_DIRECT_SUM_H_
#define KERNELS_DIFFUSE_DIRECT_SUM_H_

#include <cstdint>
#include <optional>
#include <vector>

#include "kernels/device/stream.h"
#include "kernels/diffuse/crystal.h"
#include "kernels/diffuse/frame.h"
#include "kernels/diffuse/scatterers.h"

namespace hearth::diffuse {

struct PreciseComplex {
  double re;
  double im;
};

// Scatterers on the device, as the direct sum reads them. Immutable.
struct DirectPlan {
  // Atoms of one kind that follow one another in `atoms`.
  struct Run {
    FormFactor form_factor;
    bool shares_b;
    double shared_b;
    int32_t first;
    int32_t count;
  };

  Symmetric3 metric;
  Buffer<SymmetryOperator> operators;
  Buffer<Run> runs;
  Buffer<int32_t> atoms;
  Buffer<double> occupancies;
  // The weight at hkl is exp(-exponent.At(hkl)). Empty if every run shares a B.
  Buffer<Symmetric3> exponents;

  int64_t bytes() const;
};

// For each kind, the isotropic B of its atoms if they all have the same. A kind with none has 0.
std::vector<std::optional<double>> SharedBs(const Scatterers& scatterers);

// Each atom's kind must have a form factor.
DirectPlan MakeDirectPlan(Stream& stream, const Crystal& crystal, const Scatterers& scatterers);

// The exact F of structure_factors.h, in double precision, at any indices: 000 gives F000. It costs
// about a nanosecond of one core for each atom, index and operator, in launches of about 0.1 s.
Buffer<PreciseComplex> DirectSum(Stream& stream, const DirectPlan& plan, const Frame& frame,
                                 DeviceSpan<const Miller> indices);

// Its plain form, with a sine and cosine for each term. It is what a GPU runs.
Buffer<PreciseComplex> DirectSumPlainly(Stream& stream, const DirectPlan& plan, const Frame& frame,
                                        DeviceSpan<const Miller> indices);

// The most that either allocates, besides the result and the places of the atoms.
inline constexpr int64_t kDirectSumScratchBytes = 16 << 20;

}  // namespace hearth::diffuse

#endif  // KERNELS_DIFFUSE_DIRECT_SUM_H_
