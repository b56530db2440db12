#ifndef KERNELS_DIFFUSE_FORM_FACTOR_TABLES_H_
#define KERNELS_DIFFUSE_FORM_FACTOR_TABLES_H_

// The form factors of neutral atoms, with no anomalous terms. data/diffuse/README.md gives their
// sources.

#include <cstdint>
#include <string_view>

#include "absl/status/statusor.h"
#include "kernels/diffuse/scatterers.h"

namespace hearth::diffuse {

enum class FormFactorTable : uint8_t {
  kIt92,       // X-rays, in electrons, as are the next two.
  kNGaussian,  // cctbx's default.
  kWk1995,
  kElectron,  // In Å.
  kNeutron,   // In fm. Each is a constant, and may be negative.
};

// "it92", "n_gaussian", "wk1995", "electron" or "neutron".
const char* TableName(FormFactorTable table);

// Takes those names in any letter case, and cctbx's "it1992" and "xray" (its n_gaussian). Fails
// with INVALID_ARGUMENT, listing the names.
absl::StatusOr<FormFactorTable> ParseTableName(std::string_view name);

// `deuterium` matters only for hydrogen, and only to neutrons. Fails with INVALID_ARGUMENT if the
// table lacks the element.
absl::StatusOr<FormFactor> LookUpFormFactor(FormFactorTable table, int atomic_number,
                                            bool deuterium = false);

}  // namespace hearth::diffuse

#endif  // KERNELS_DIFFUSE_FORM_FACTOR_TABLES_H_
