#ifndef BASE_HASH_FILE_H_
#define BASE_HASH_FILE_H_

#include <cstdint>
#include <stop_token>

#include "absl/status/statusor.h"
#include "base/file.h"
#include "base/sha256.h"

namespace hearth {

// Adds the rest of `file` to `hash` through a small buffer, and returns how many bytes that was.
absl::StatusOr<int64_t> HashFile(const File& file, Sha256& hash, const std::stop_token& stop = {});

}  // namespace hearth

#endif  // BASE_HASH_FILE_H_
