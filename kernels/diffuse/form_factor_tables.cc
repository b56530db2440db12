#include "kernels/diffuse/form_factor_tables.h"

#include <algorithm>
#include <array>
#include <string>

#include "absl/strings/ascii.h"
#include "gemmi/c4322.hpp"
#include "gemmi/it92.hpp"
#include "gemmi/neutron92.hpp"

namespace hearth::diffuse {
namespace {

// Californium. No table goes further.
constexpr int kHeaviest = 98;

constexpr std::array<FormFactor, kHeaviest> kNGaussian = {{
#include "data/diffuse/n_gaussian.inc"
}};

constexpr std::array<FormFactor, kHeaviest> kWk1995 = {{
#include "data/diffuse/wk1995.inc"
}};

// In the order of FormFactorTable.
constexpr std::array kNames = {"it92", "n_gaussian", "wk1995", "electron", "neutron"};

template <int kTerms, int kConstants>
FormFactor Convert(const gemmi::GaussianCoef<kTerms, kConstants, double>& coefficients) {
  FormFactor factor = {.terms = kTerms, .c = coefficients.c()};
  for (int i = 0; i < kTerms; ++i) {
    factor.a[i] = coefficients.a(i);
    factor.b[i] = coefficients.b(i);
  }
  return factor;
}

}  // namespace

const char* TableName(FormFactorTable table) { return kNames[static_cast<int>(table)]; }

absl::StatusOr<FormFactorTable> ParseTableName(std::string_view name) {
  std::string lower(name);
  absl::AsciiStrToLower(&lower);
  if (lower == "it1992") return FormFactorTable::kIt92;
  if (lower == "xray") return FormFactorTable::kNGaussian;
  const auto* found = std::ranges::find(kNames, lower);
  if (found != kNames.end()) return static_cast<FormFactorTable>(found - kNames.begin());
  return absl::InvalidArgumentError("there is no table of form factors called \"" +
                                    std::string(name) +
                                    "\"; choose it92, n_gaussian, wk1995, electron or neutron");
}

absl::StatusOr<FormFactor> LookUpFormFactor(FormFactorTable table, int atomic_number,
                                            bool deuterium) {
  const gemmi::El element =
      atomic_number == 1 && deuterium ? gemmi::El::D : gemmi::Element(atomic_number).elem;
  if (atomic_number >= 1 && atomic_number <= kHeaviest) {
    switch (table) {
      case FormFactorTable::kIt92:
        return Convert(gemmi::IT92<double>::get(element));
      case FormFactorTable::kNGaussian:
        return kNGaussian[atomic_number - 1];
      case FormFactorTable::kWk1995:
        return kWk1995[atomic_number - 1];
      case FormFactorTable::kElectron:
        return Convert(gemmi::C4322<double>::get(element));
      case FormFactorTable::kNeutron:
        if (!gemmi::Neutron92<double>::has(element)) break;
        return Convert(gemmi::Neutron92<double>::get(element));
    }
  }
  return absl::InvalidArgumentError(
      std::string("the ") + TableName(table) + " table has no form factor for " +
      gemmi::element_name(element) + " (atomic number " + std::to_string(atomic_number) +
      "); leave those atoms out with a selection");
}

}  // namespace hearth::diffuse
