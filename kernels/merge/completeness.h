#ifndef KERNELS_MERGE_COMPLETENESS_H_
#define KERNELS_MERGE_COMPLETENESS_H_

#include <optional>

#include "kernels/merge/groups.h"
#include "kernels/merge/statistics.h"

namespace hearth::merge {

// Counts the unique reflections that exist in each shell, less those that `absences` forbid. Shell
// s is edges[s] <= 1/d^2 < edges[s + 1], and `max_inverse_d2` bounds the edges.
//
// Returns nullopt if the sphere is out of all proportion to the data, as one stray index makes it.
std::optional<Buffer<PossibleSums>> CountPossible(Stream& stream, const Groups& groups,
                                                  DeviceSpan<const Operation> absences,
                                                  DeviceSpan<const double> edges,
                                                  double max_inverse_d2);

}  // namespace hearth::merge

#endif  // KERNELS_MERGE_COMPLETENESS_H_
