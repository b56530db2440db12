#ifndef CLIENT_CPP_INPUT_FILES_H_
#define CLIENT_CPP_INPUT_FILES_H_

#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "client/cpp/client.h"
#include "client/cpp/connection.h"

namespace hearth {

// A job's local files, known by their contents. No file stays open, so there may be thousands.
class InputFiles {
 public:
  // Reads every file: a size and a time say nothing certain about contents. Fails with
  // INVALID_ARGUMENT for one that is not a readable regular file. `memo_folder` is as for DigestOf.
  static absl::StatusOr<InputFiles> Hash(const std::vector<std::string>& paths,
                                         const std::string& memo_folder,
                                         const CallOptions& options);

  // Sends, in one stream, what the daemon lacks. Fails with FAILED_PRECONDITION if a file no longer
  // has the contents that were hashed.
  absl::Status UploadMissing(Connection& connection, const CallOptions& options);

  // In the order of the paths. A name is the file's own, with its folders if that is ambiguous.
  const std::vector<v1::NamedBlob>& blobs() const { return blobs_; }

  int64_t uploaded_bytes() const { return uploaded_bytes_; }

 private:
  absl::Status TryUpload(Connection& connection, const CallOptions& options);

  std::vector<std::string> paths_;
  std::vector<v1::NamedBlob> blobs_;
  int64_t uploaded_bytes_ = 0;
};

}  // namespace hearth

#endif  // CLIENT_CPP_INPUT_FILES_H_
