#ifndef SERVER_WORKLOADS_COMMON_SPACE_GROUP_H_
#define SERVER_WORKLOADS_COMMON_SPACE_GROUP_H_

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "kernels/crystal/symmetry.h"
#include "server/workloads/common/cell.h"

namespace hearth::crystal {

// A space group in the forms that the kernels take.
struct SpaceGroup {
  // The extended Hermann-Mauguin symbol, as cctbx prints it: "R 3 2 :H". gemmi reads it too.
  std::string name;
  // Equal, element for element, for reference settings that differ only in their translations.
  PointGroup point_group;
  // The operations with a translation: see IsAbsent.
  std::vector<Operation> absences;
  bool centrosymmetric = false;

  // x' = R x + t for every operation, with the identity first. The first `point_group.rotations`
  // of them have no centring added; the same come again for each centring vector.
  std::vector<Operation> operations;
  // For file headers.
  int number = 1;
  int ccp4_number = 1;  // 0 for a setting that CCP4 has not numbered.
  std::string point_group_name;
};

// `name` is a symbol, with or without spaces, or a number. Where it leaves open whether the axes
// are hexagonal or rhombohedral, `cell` decides.
absl::StatusOr<SpaceGroup> FindSpaceGroup(const std::string& name, const Cell& cell);

}  // namespace hearth::crystal

#endif  // SERVER_WORKLOADS_COMMON_SPACE_GROUP_H_
