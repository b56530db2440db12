#ifndef KERNELS_MERGE_OUTLIERS_H_
#define KERNELS_MERGE_OUTLIERS_H_

#include "kernels/merge/error_model.h"
#include "kernels/merge/scaling.h"

namespace hearth::merge {

// What gives each full its weight in the merge.
struct Weighting {
  Buffer<ErrorModel> model;  // One element.
  Units units;
  Buffer<double> means;  // The expected intensity of each unit.
};

// Alternates outlier rejection with fits of the error model, as each needs the other. `fulls` is
// Scaled::fulls; an outlier gets a negative sigma.
Weighting RejectAndWeigh(Stream& stream, const Observations& observations, const Groups& groups,
                         bool anomalous, DeviceSpan<Measurement> fulls, Progress progress);

// Takes the sigmas as they are.
Weighting PlainWeighting(Stream& stream, const Groups& groups);

}  // namespace hearth::merge

#endif  // KERNELS_MERGE_OUTLIERS_H_
