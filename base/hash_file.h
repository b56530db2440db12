#ifndef BASE_HASH_FILE_H_
#define BASE_HASH_FILE_H_

#include <cstdint>
#include <stop_token>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "base/file.h"
#include "base/sha256.h"

namespace hearth {

// Shows the rest of `file` to `take` through a small buffer, and returns how many bytes that was.
absl::StatusOr<int64_t> ReadPieces(const File& file, absl::FunctionRef<void(std::string_view)> take,
                                   const std::stop_token& stop = {});

inline absl::StatusOr<int64_t> HashFile(const File& file, Sha256& hash) {
  return ReadPieces(file, [&](std::string_view bytes) { hash.Update(bytes); });
}

}  // namespace hearth

#endif  // BASE_HASH_FILE_H_
