#ifndef SERVER_WORKLOADS_DIFFUSE_FORMATS_SELECTION_H_
#define SERVER_WORKLOADS_DIFFUSE_FORMATS_SELECTION_H_

// Atom selections in cctbx's syntax, as docs/diffuse-formats.md describes it.

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "server/workloads/diffuse/formats/structure.h"

namespace hearth::diffuse::formats {

struct SelectedSites {
  std::vector<int32_t> indices;             // Into Structure::sites, rising. All of them scatter.
  int64_t virtual_sites = 0;                // Matched, and left out.
  std::map<std::string, int64_t> elements;  // Counts by symbol, with "D" apart from "H".
};

// Checks the syntax alone.
absl::Status CheckSelection(std::string_view selection);

// Fails if the syntax is wrong, if no atom that scatters is picked, or if one has no element.
absl::StatusOr<SelectedSites> SelectSites(const Structure& structure, std::string_view selection);

// The carbon atoms named CA, which the translational fit follows. Fails if there are none, or if
// the structure has no positions.
absl::StatusOr<std::vector<int32_t>> AlphaCarbons(const Structure& structure);

}  // namespace hearth::diffuse::formats

#endif  // SERVER_WORKLOADS_DIFFUSE_FORMATS_SELECTION_H_
