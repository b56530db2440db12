// An entry is a symbolic link, <size>/<fingerprint>, whose target is the digest. A link appears
// whole or not at all, and both hashes of an entry come from one reading of the file.

#include "client/cpp/digest_memo.h"

#include <unistd.h>

#include <filesystem>

#include "absl/strings/str_format.h"
#include "base/folder.h"
#include "base/hash_file.h"
#include "base/status_macros.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

namespace hearth {
namespace {

// Below this, SHA-256 takes a few milliseconds.
constexpr int64_t kSmallestRemembered = 4 << 20;

class Fingerprint {
 public:
  Fingerprint() { XXH3_128bits_reset(&state_); }

  void Update(std::string_view bytes) { XXH3_128bits_update(&state_, bytes.data(), bytes.size()); }

  std::string Finish() const {
    const XXH128_hash_t hash = XXH3_128bits_digest(&state_);
    return absl::StrFormat("%016x%016x", hash.high64, hash.low64);
  }

 private:
  XXH3_state_t state_{};
};

}  // namespace

absl::StatusOr<FileDigest> DigestOf(const File& file, int64_t size, const std::string& memo_folder,
                                    const std::stop_token& stop) {
  const bool remember = size >= kSmallestRemembered && !memo_folder.empty();
  const std::string folder = absl::StrFormat("%s/%d/", memo_folder, size);
  if (remember && ::access(folder.c_str(), F_OK) == 0) {
    Fingerprint fingerprint;
    HEARTH_ASSIGN_OR_RETURN(
        const int64_t read,
        ReadPieces(file, [&](std::string_view bytes) { fingerprint.Update(bytes); }, stop));
    std::error_code absent;
    const std::string digest = std::filesystem::read_symlink(folder + fingerprint.Finish(), absent);
    if (IsDigest(digest)) return FileDigest{digest, read};
    if (::lseek(file.descriptor(), 0, SEEK_SET) != 0)
      return ErrnoStatus("cannot read " + file.name());
  }

  Sha256 hash;
  Fingerprint fingerprint;
  const auto update = [&](std::string_view bytes) {
    hash.Update(bytes);
    if (remember) fingerprint.Update(bytes);
  };
  HEARTH_ASSIGN_OR_RETURN(const int64_t read, ReadPieces(file, update, stop));
  const std::string digest = hash.Finish();
  if (remember && MakePrivateFolder(folder).ok()) {
    std::error_code ignored;
    std::filesystem::create_symlink(digest, folder + fingerprint.Finish(), ignored);
  }
  return FileDigest{digest, read};
}

}  // namespace hearth
