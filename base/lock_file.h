#ifndef BASE_LOCK_FILE_H_
#define BASE_LOCK_FILE_H_

#include <string>
#include <utility>

#include "absl/status/statusor.h"
#include "base/file.h"

namespace hearth {

// An exclusive lock on a file, held until the object or the process goes. It also excludes other
// threads of the same process. The file is created if need be, and never removed.
class LockFile {
 public:
  // Fails with ALREADY_EXISTS when somebody holds the lock.
  static absl::StatusOr<LockFile> TryAcquire(const std::string& path);

  // Whether somebody holds the lock. Asking never gets in the way of one who wants it.
  static bool IsHeld(const std::string& path);

  // False once the file has been removed or replaced, when the lock excludes nobody any more.
  bool InPlace() const;

 private:
  explicit LockFile(File file) : file_(std::move(file)) {}

  File file_;
};

}  // namespace hearth

#endif  // BASE_LOCK_FILE_H_
