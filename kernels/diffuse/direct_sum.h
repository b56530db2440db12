#ifndef KERNELS_DIFFUSE_DIRECT_SUM_H_
#define KERNELS_DIFFUSE_DIRECT_SUM_H_

#include <cstdint>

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
    enum class Motion : uint8_t { kShared, kIsotropic, kAnisotropic };

    FormFactor form_factor;
    Motion motion;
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

// Each atom's kind must have a form factor.
DirectPlan MakeDirectPlan(Stream& stream, const Crystal& crystal, const Scatterers& scatterers);

// The exact F of structure_factors.h, in double precision, at any indices: 000 gives F000. It costs
// about a nanosecond of one core for each atom, index and operator, in launches of about 0.1 s.
Buffer<PreciseComplex> DirectSum(Stream& stream, const DirectPlan& plan, const Frame& frame,
                                 DeviceSpan<const Miller> indices);

}  // namespace hearth::diffuse

#endif  // KERNELS_DIFFUSE_DIRECT_SUM_H_
