#ifndef SERVER_WORKLOADS_DIFFUSE_FORMATS_CHEMFILES_H_
#define SERVER_WORKLOADS_DIFFUSE_FORMATS_CHEMFILES_H_

// chemfiles (https://chemfiles.org), which is loaded on first use. Safe to call from any thread.

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "server/workloads/common/cell.h"

namespace hearth::diffuse::formats {

// About what chemfiles holds for each atom of a frame, with the copies of the file's bytes.
constexpr int64_t kChemfilesBytesPerAtom = 320;

constexpr const char* kChemfilesAdvice =
    "run scripts/setup.sh, and make install if hearth is installed; then restart the daemon";

// FAILED_PRECONDITION, with the way to get the library, if it is missing.
absl::StatusOr<std::string> ChemfilesVersion();

// Decodes frame `step` of the small file `bytes`, and returns the box's edges as columns, or zeros.
// `format` is chemfiles' name for it. chemfiles maps a file whole, so given a trajectory itself it
// would keep resident every frame that it had read.
absl::StatusOr<crystal::Matrix> ReadWithChemfiles(std::string_view bytes, const char* format,
                                                  int64_t step, std::span<float> xyz);

}  // namespace hearth::diffuse::formats

#endif  // SERVER_WORKLOADS_DIFFUSE_FORMATS_CHEMFILES_H_
