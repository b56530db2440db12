#ifndef BASE_FILE_H_
#define BASE_FILE_H_

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"

namespace hearth {

// The status for the current `errno`, as "<what>: <the system's words>".
absl::Status ErrnoStatus(const std::string& what);

// Owns a file descriptor. Calls retry when a signal interrupts them, and errors carry its name.
class File {
 public:
  File() = default;
  File(int descriptor, std::string name) : descriptor_(descriptor), name_(std::move(name)) {}
  File(File&& other) noexcept;
  File& operator=(File&& other) noexcept;
  ~File();

  // open(2), always with O_CLOEXEC.
  static absl::StatusOr<File> Open(const std::string& path, int flags, int mode = 0600);

  int descriptor() const { return descriptor_; }
  const std::string& name() const { return name_; }

  absl::StatusOr<int64_t> Size() const;

  // Both fill `buffer` unless the file ends first, and return the number of bytes read.
  absl::StatusOr<size_t> Read(std::span<char> buffer) const;
  absl::StatusOr<size_t> ReadAt(int64_t offset, std::span<char> buffer) const;

  // Writes all of `bytes`.
  absl::Status Write(std::string_view bytes) const;

  // Reports what the destructor cannot: a network file system may fail a write only here.
  absl::Status Close();

 private:
  int descriptor_ = -1;
  std::string name_;
};

absl::StatusOr<std::string> ReadFile(const std::string& path);

// Creates or replaces `path`.
absl::Status WriteFile(const std::string& path, std::string_view bytes);

}  // namespace hearth

#endif  // BASE_FILE_H_
