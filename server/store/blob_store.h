#ifndef SERVER_STORE_BLOB_STORE_H_
#define SERVER_STORE_BLOB_STORE_H_

#include <atomic>
#include <cstdint>
#include <ctime>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "base/file.h"
#include "server/store/trailing_hash.h"

namespace hearth {

// Names one owner's copy of some contents. Both parts become file names, so `owner` must be a plain
// name and `digest` must pass IsDigest().
struct BlobId {
  std::string owner;
  std::string digest;
};

// Files kept by owner and digest. Owners share nothing, so none can learn what another holds. Safe
// to call from any thread, in one process at a time.
//
// Nothing is synced to disk. Instead, a blob that this object did not write, or that has been
// modified since, is checked against its digest when it is next looked for. Neither a crash nor a
// power cut can therefore pass off a damaged one. Files may be deleted from outside at any time.
class BlobStore {
 public:
  class Upload;

  struct Blob {
    std::string path;  // Of a read-only file.
    int64_t size = 0;
  };

  struct Adopted {
    std::string digest;
    int64_t size = 0;
    std::optional<std::string> contents;
  };

  // Creates `folder` if need be, and discards the unfinished uploads in it.
  static absl::StatusOr<std::unique_ptr<BlobStore>> Open(const std::string& folder);

  std::optional<Blob> Find(const BlobId& id) const;

  // How much of the blob an interrupted upload left.
  int64_t ReceivedBytes(const BlobId& id) const;

  // Starts to receive a blob of `size` bytes. Uploads of one blob may run side by side. An `offset`
  // above 0 resumes an interrupted one, and fails with ABORTED if less than that is left.
  absl::StatusOr<std::unique_ptr<Upload>> BeginUpload(const BlobId& id, int64_t size,
                                                      int64_t offset);

  // Stores the regular file at `path`, which must be on the store's file system and may be moved
  // away. Returns its contents too, if it has no more than `contents_limit` bytes.
  absl::StatusOr<Adopted> Adopt(const std::string& owner, const std::string& path,
                                int64_t contents_limit);

 private:
  BlobStore(std::string folder, timespec stamp);

  std::string BlobPath(const BlobId& id) const;
  std::string InterruptedPath(const BlobId& id) const;
  absl::Status Stamp(const File& file) const;
  absl::Status Install(File file, const BlobId& id) const;

  const std::string folder_;
  // The modification time that marks a blob as checked by this object.
  const timespec stamp_;
  std::atomic<uint64_t> uploads_ = 0;
};

// One blob on its way in. If it is destroyed before it is complete, what arrived is kept for a
// later upload to resume. Must not outlive its store.
class BlobStore::Upload {
 public:
  Upload(const Upload&) = delete;
  Upload& operator=(const Upload&) = delete;
  ~Upload();

  // The call that supplies the last byte, or the first call if none is needed, stores the blob, or
  // fails with DATA_LOSS if it does not match its digest. After an error nothing is kept.
  absl::Status Append(std::string_view bytes);

  int64_t remaining_bytes() const { return size_ - received_; }

 private:
  friend class BlobStore;

  Upload(const BlobStore& store, BlobId id, int64_t size, std::string path);

  absl::Status Resume(int64_t offset);
  absl::Status Write(std::string_view bytes);

  const BlobStore& store_;
  const BlobId id_;
  const int64_t size_;
  const std::string path_;
  File file_;
  TrailingHash hash_;
  int64_t received_ = 0;
  bool resumable_ = false;
};

}  // namespace hearth

#endif  // SERVER_STORE_BLOB_STORE_H_
