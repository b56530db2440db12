#include "server/workloads/common/space_group.h"

#include <algorithm>
#include <gemmi/symmetry.hpp>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "base/text.h"

namespace hearth::crystal {
namespace {

static_assert(gemmi::Op::DEN == Operation::kDenominator);

// The entries of `matrix`, by rows, divided by `divisor`.
std::array<int8_t, 9> Narrow(const gemmi::Op::Rot& matrix, int divisor) {
  std::array<int8_t, 9> result{};
  for (int i = 0; i < 9; ++i) result[i] = static_cast<int8_t>(matrix[i / 3][i % 3] / divisor);
  return result;
}

LaueClass LaueClassOf(const gemmi::SpaceGroup& group) {
  switch (group.laue_class()) {
    case gemmi::Laue::L1:
      return LaueClass::k1;
    case gemmi::Laue::L2m:
      return LaueClass::k2m;
    case gemmi::Laue::Lmmm:
      return LaueClass::kMmm;
    case gemmi::Laue::L4m:
      return LaueClass::k4m;
    case gemmi::Laue::L4mmm:
      return LaueClass::k4mmm;
    case gemmi::Laue::L3:
      return LaueClass::k3;
    case gemmi::Laue::L3m: {
      // The groups whose two-folds, with the inversion, are perpendicular to a and b.
      constexpr std::array kAs31m = {149, 151, 153, 157, 159, 162, 163};
      return std::ranges::count(kAs31m, group.number) > 0 ? LaueClass::k31m : LaueClass::k3m1;
    }
    case gemmi::Laue::L6m:
      return LaueClass::k6m;
    case gemmi::Laue::L6mmm:
      return LaueClass::k6mmm;
    case gemmi::Laue::Lm3:
      return LaueClass::kM3;
    case gemmi::Laue::Lm3m:
      break;
  }
  return LaueClass::kM3m;
}

const gemmi::SpaceGroup* Lookup(std::string name, const Cell& cell) {
  // Screw axes are also typed as P2(1)2(1)2(1).
  if (name.find('(') != std::string::npos) {
    std::erase_if(name, [](char c) { return c == '(' || c == ')'; });
  }
  absl::StripAsciiWhitespace(&name);
  if (name.empty() || !std::ranges::all_of(name, absl::ascii_isprint)) return nullptr;
  if (absl::ascii_isdigit(name[0])) {
    int number = 0;
    if (!absl::SimpleAtoi(name, &number) || number == 0) return nullptr;
    const gemmi::SpaceGroup* numbered = gemmi::find_spacegroup_by_number(number);
    if (numbered == nullptr || numbered->ext != 'H') return numbered;
    name = numbered->hm;
  }
  return gemmi::find_spacegroup_by_name(name, cell[3], cell[5]);
}

}  // namespace

absl::StatusOr<SpaceGroup> FindSpaceGroup(const std::string& name, const Cell& cell) {
  const gemmi::SpaceGroup* found = Lookup(name, cell);
  if (found == nullptr) {
    return absl::InvalidArgumentError(
        absl::StrCat("\"", Printable(name.substr(0, 40)),
                     "\" is not a space group; give a symbol such as P212121, or its number"));
  }
  const gemmi::GroupOps operations = found->operations();
  SpaceGroup group{.name = found->hm, .centrosymmetric = operations.is_centrosymmetric()};
  if (found->ext != 0) group.name += std::string(" :") + found->ext;

  std::vector<Rotation>& rotations = group.point_group.rotations;
  for (const gemmi::Op& op : operations.sym_ops) {
    rotations.push_back({Narrow(op.rot, gemmi::Op::DEN)});
  }
  std::ranges::sort(rotations, std::greater(), &Rotation::m);
  AsymmetricUnit& asu = group.point_group.asu;
  asu.laue_class = LaueClassOf(*found);
  if (!found->is_reference_setting()) asu.to_reference = Narrow(found->basisop().rot, 1);

  for (const gemmi::Op& op : operations) {
    group.operations.push_back({{Narrow(op.rot, gemmi::Op::DEN)},
                                {static_cast<int8_t>(op.tran[0]), static_cast<int8_t>(op.tran[1]),
                                 static_cast<int8_t>(op.tran[2])}});
    if (op.tran != gemmi::Op::Tran{}) group.absences.push_back(group.operations.back());
  }
  group.number = found->number;
  group.ccp4_number = found->ccp4;
  group.point_group_name = found->point_group_hm();
  return group;
}

}  // namespace hearth::crystal
