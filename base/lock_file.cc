#include "base/lock_file.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <cerrno>

#include "base/status_macros.h"

namespace hearth {

absl::StatusOr<LockFile> LockFile::TryAcquire(const std::string& path) {
  HEARTH_ASSIGN_OR_RETURN(File file, File::Open(path, O_RDWR | O_CREAT | O_NOFOLLOW));
  struct flock lock{.l_type = F_WRLCK, .l_whence = SEEK_SET};
  if (::fcntl(file.descriptor(), F_OFD_SETLK, &lock) == 0) return LockFile(std::move(file));
  if (errno == EAGAIN || errno == EACCES) return absl::AlreadyExistsError(path + " is locked");
  return ErrnoStatus("cannot lock " + path);
}

bool LockFile::IsHeld(const std::string& path) {
  const absl::StatusOr<File> file = File::Open(path, O_RDONLY);
  struct flock lock{.l_type = F_WRLCK, .l_whence = SEEK_SET};
  return file.ok() && ::fcntl(file->descriptor(), F_OFD_GETLK, &lock) == 0 &&
         lock.l_type != F_UNLCK;
}

bool LockFile::InPlace() const {
  struct stat named{};
  // Any other error may be a file server's passing trouble.
  if (::stat(file_.name().c_str(), &named) != 0) return errno != ENOENT;
  struct stat held{};
  return ::fstat(file_.descriptor(), &held) == 0 && held.st_dev == named.st_dev &&
         held.st_ino == named.st_ino;
}

}  // namespace hearth
