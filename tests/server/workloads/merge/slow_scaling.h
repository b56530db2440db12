#ifndef TESTS_SERVER_WORKLOADS_MERGE_SLOW_SCALING_H_
#define TESTS_SERVER_WORKLOADS_MERGE_SLOW_SCALING_H_

#include <vector>

#include "server/workloads/merge/simulator.h"

namespace hearth::merge {

// The per-frame scales straight from their equations, in double precision, with maps and no index.
// Every frame must have 20 rows, and the rows of a passage must be adjacent, as simulated.
std::vector<double> SlowScales(const Simulation& simulation, bool anomalous);

}  // namespace hearth::merge

#endif  // TESTS_SERVER_WORKLOADS_MERGE_SLOW_SCALING_H_
