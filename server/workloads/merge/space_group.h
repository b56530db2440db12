#ifndef SERVER_WORKLOADS_MERGE_SPACE_GROUP_H_
#define SERVER_WORKLOADS_MERGE_SPACE_GROUP_H_

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "kernels/merge/symmetry.h"
#include "server/workloads/merge/cell.h"

namespace hearth::merge {

// A space group in the forms that the kernels take.
struct SpaceGroup {
  // The extended Hermann-Mauguin symbol, as cctbx prints it: "R 3 2 :H". gemmi reads it too.
  std::string name;
  // Equal, element for element, for reference settings that differ only in their translations.
  PointGroup point_group;
  // The operations with a translation: see IsAbsent.
  std::vector<Operation> absences;
  bool centrosymmetric = false;
};

// `name` is a symbol, with or without spaces, or a number. Where it leaves open whether the axes
// are hexagonal or rhombohedral, `cell` decides.
absl::StatusOr<SpaceGroup> FindSpaceGroup(const std::string& name, const Cell& cell);

}  // namespace hearth::merge

#endif  // SERVER_WORKLOADS_MERGE_SPACE_GROUP_H_
