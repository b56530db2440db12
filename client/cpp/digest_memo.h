#ifndef CLIENT_CPP_DIGEST_MEMO_H_
#define CLIENT_CPP_DIGEST_MEMO_H_

#include <cstdint>
#include <stop_token>
#include <string>

#include "absl/status/statusor.h"
#include "base/file.h"

namespace hearth {

struct FileDigest {
  std::string digest;
  int64_t size = 0;  // The bytes that were read.
};

// The SHA-256 of all of `file`, which is `size` bytes long unless it is changing.
//
// Every byte is always read. But a large file is first tried with XXH3-128, which is several times
// faster, and `memo_folder` remembers the SHA-256 that goes with each such fingerprint. The folder
// may be shared between processes, deleted at any time, unwritable, or "" for none.
absl::StatusOr<FileDigest> DigestOf(const File& file, int64_t size, const std::string& memo_folder,
                                    const std::stop_token& stop);

}  // namespace hearth

#endif  // CLIENT_CPP_DIGEST_MEMO_H_
