#ifndef BASE_BYTE_SIZE_H_
#define BASE_BYTE_SIZE_H_

#include <cstdint>
#include <string>

#include "absl/status/statusor.h"

namespace hearth {

// Reads a size above zero, such as "4096", "512MiB", "1.5 GB" or "8G". KB, MB, GB and TB are powers
// of 1000; KiB and K, and their like, are powers of 1024. Case does not matter.
absl::StatusOr<int64_t> ParseByteSize(const std::string& text);

}  // namespace hearth

#endif  // BASE_BYTE_SIZE_H_
