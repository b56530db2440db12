#ifndef KERNELS_MERGE_SYMMETRY_H_
#define KERNELS_MERGE_SYMMETRY_H_

#include "kernels/crystal/symmetry.h"

namespace hearth::merge {

using crystal::AsymmetricUnit;
using crystal::Epsilon;
using crystal::IsAbsent;
using crystal::IsCentric;
using crystal::LaueClass;
using crystal::Miller;
using crystal::Operation;
using crystal::PointGroup;
using crystal::ReciprocalMetric;
using crystal::Rotation;

// The largest |h|, |k| or |l| that a file may hold. Three of them and a frame fit one sort key.
constexpr int kMaxIndex = 4095;

}  // namespace hearth::merge

#endif  // KERNELS_MERGE_SYMMETRY_H_
