#ifndef SERVER_WORKLOADS_MERGE_MTZ_WRITER_H_
#define SERVER_WORKLOADS_MERGE_MTZ_WRITER_H_

// The same arguments always give the same bytes: the files hold no dates.

#include <array>
#include <span>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "kernels/merge/merging.h"
#include "kernels/merge/rows.h"
#include "server/workloads/merge/crystal.h"

namespace hearth::merge {

struct Crystal {
  SpaceGroup space_group;
  Cell cell = {};
  double wavelength = 0;  // In angstroms. 0 if unknown.
};

// Writes H K L IMEAN SIGIMEAN N and, unless the group is centrosymmetric,
// I(+) SIGI(+) I(-) SIGI(-) N(+) N(-).
absl::Status WriteMergedMtz(const std::string& path, const Crystal& crystal,
                            std::span<const MergedReflection> reflections);

// One sweep, with the beam along x and the rotation about z.
struct Sweep {
  int first_batch = 1;
  int frames = 0;
  double start = 0;  // In degrees.
  double step = 0;   // In degrees. May be negative.
  // U by columns, for the B matrix of Busing and Levy.
  std::array<double, 9> orientation = {1, 0, 0, 0, 1, 0, 0, 0, 1};
};

// Writes H K L M/ISYM BATCH I SIGI FRACTIONCALC ROT MPART FLAG as Mosflm defines them, with batch
// headers. The rows keep their order, and their frames count from 0.
absl::Status WriteUnmergedMtz(const std::string& path, const Crystal& crystal, const Sweep& sweep,
                              std::span<const Row> rows);

}  // namespace hearth::merge

#endif  // SERVER_WORKLOADS_MERGE_MTZ_WRITER_H_
