// The folder holds OWNER/DIGEST for each blob, and .uploads/ for the rest. A running upload has a
// file of its own there, and an interrupted one is handed on by renaming it, so there are no locks.

#include "server/store/blob_store.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstdio>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/folder.h"
#include "base/hash_file.h"
#include "base/status_macros.h"
#include "base/text.h"

namespace hearth {
namespace {

std::string UploadsFolder(const std::string& folder) { return folder + "/.uploads"; }

}  // namespace

BlobStore::BlobStore(std::string folder, timespec stamp)
    : folder_(std::move(folder)), stamp_(stamp) {}

absl::StatusOr<std::unique_ptr<BlobStore>> BlobStore::Open(const std::string& folder) {
  const std::string uploads = UploadsFolder(folder);
  HEARTH_RETURN_IF_ERROR(RemoveFolder(uploads));
  HEARTH_RETURN_IF_ERROR(MakePrivateFolder(uploads));
  // The time is read back from a file, as the file system may round it.
  std::array<timespec, 2> now{};
  ::clock_gettime(CLOCK_REALTIME, &now[1]);
  struct stat status{};
  if (::utimensat(AT_FDCWD, uploads.c_str(), now.data(), 0) != 0 ||
      ::stat(uploads.c_str(), &status) != 0) {
    return ErrnoStatus("cannot set the time of " + uploads);
  }
  return std::unique_ptr<BlobStore>(new BlobStore(folder, status.st_mtim));
}

std::string BlobStore::BlobPath(const BlobId& id) const {
  return absl::StrCat(folder_, "/", id.owner, "/", id.digest);
}

std::string BlobStore::InterruptedPath(const BlobId& id) const {
  return absl::StrCat(UploadsFolder(folder_), "/", id.owner, ".", id.digest);
}

absl::Status BlobStore::Stamp(const File& file) const {
  const std::array<timespec, 2> times = {timespec{.tv_nsec = UTIME_OMIT}, stamp_};
  if (::fchmod(file.descriptor(), 0400) != 0 || ::futimens(file.descriptor(), times.data()) != 0) {
    return ErrnoStatus("cannot seal " + file.name());
  }
  return absl::OkStatus();
}

absl::Status BlobStore::Install(File file, const BlobId& id) const {
  HEARTH_RETURN_IF_ERROR(Stamp(file));
  HEARTH_RETURN_IF_ERROR(file.Close());
  const std::string path = BlobPath(id);
  if (::rename(file.name().c_str(), path.c_str()) == 0) return absl::OkStatus();
  HEARTH_RETURN_IF_ERROR(MakePrivateFolder(folder_ + "/" + id.owner));
  if (::rename(file.name().c_str(), path.c_str()) == 0) return absl::OkStatus();
  return ErrnoStatus("cannot create " + path);
}

std::optional<BlobStore::Blob> BlobStore::Find(const BlobId& id) const {
  std::string path = BlobPath(id);
  struct stat status{};
  if (::stat(path.c_str(), &status) != 0) return std::nullopt;
  if (status.st_mtim.tv_sec != stamp_.tv_sec || status.st_mtim.tv_nsec != stamp_.tv_nsec) {
    const absl::StatusOr<File> file = File::Open(path, O_RDONLY);
    Sha256 hash;
    if (!file.ok() || !HashFile(*file, hash).ok()) return std::nullopt;
    if (hash.Finish() != id.digest) {
      ::unlink(path.c_str());
      return std::nullopt;
    }
    Stamp(*file).IgnoreError();  // It would only be checked again.
  }
  return Blob{.path = std::move(path), .size = status.st_size};
}

int64_t BlobStore::ReceivedBytes(const BlobId& id) const {
  struct stat status{};
  return ::stat(InterruptedPath(id).c_str(), &status) == 0 ? status.st_size : 0;
}

absl::StatusOr<std::unique_ptr<BlobStore::Upload>> BlobStore::BeginUpload(const BlobId& id,
                                                                          int64_t size,
                                                                          int64_t offset) {
  if (offset < 0 || offset > size) {
    return absl::InvalidArgumentError(
        absl::StrCat("offset ", offset, " is outside a blob of ", size, " bytes"));
  }
  const std::string uploads = UploadsFolder(folder_);
  std::unique_ptr<Upload> upload(
      new Upload(*this, id, size, absl::StrCat(uploads, "/", ++uploads_)));
  if (offset > 0) {
    HEARTH_RETURN_IF_ERROR(upload->Resume(offset));
    return upload;
  }
  ::unlink(InterruptedPath(id).c_str());
  if (::access(uploads.c_str(), F_OK) != 0) HEARTH_RETURN_IF_ERROR(MakePrivateFolder(uploads));
  HEARTH_ASSIGN_OR_RETURN(upload->file_, File::Open(upload->path_, O_WRONLY | O_CREAT | O_EXCL));
  return upload;
}

absl::StatusOr<BlobStore::Adopted> BlobStore::Adopt(const std::string& owner,
                                                    const std::string& path,
                                                    int64_t contents_limit) {
  HEARTH_ASSIGN_OR_RETURN(File file, File::Open(path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK));
  struct stat status{};
  if (::fstat(file.descriptor(), &status) != 0 || !S_ISREG(status.st_mode)) {
    return absl::InternalError(path + " is not a regular file");
  }
  Adopted adopted{.size = status.st_size};
  Sha256 hash;
  if (adopted.size <= contents_limit) {
    std::string& contents = adopted.contents.emplace(adopted.size, '\0');
    HEARTH_RETURN_IF_ERROR(file.Read(contents).status());
    hash.Update(contents);
  } else {
    HEARTH_RETURN_IF_ERROR(HashFile(file, hash).status());
  }
  adopted.digest = hash.Finish();
  const BlobId id{.owner = owner, .digest = adopted.digest};
  if (!Find(id)) HEARTH_RETURN_IF_ERROR(Install(std::move(file), id));
  return adopted;
}

BlobStore::Upload::Upload(const BlobStore& store, BlobId id, int64_t size, std::string path)
    : store_(store), id_(std::move(id)), size_(size), path_(std::move(path)) {}

BlobStore::Upload::~Upload() {
  const bool keep = resumable_ && !store_.Find(id_);
  if (!keep || ::rename(path_.c_str(), store_.InterruptedPath(id_).c_str()) != 0) {
    ::unlink(path_.c_str());
  }
}

absl::Status BlobStore::Upload::Resume(int64_t offset) {
  const auto too_little = [&] {
    return absl::AbortedError(absl::StrCat("cannot resume blob ", id_.digest, " at byte ",
                                           WithCommas(offset),
                                           "; ask FindMissing how much has arrived"));
  };
  if (store_.ReceivedBytes(id_) < offset ||
      ::rename(store_.InterruptedPath(id_).c_str(), path_.c_str()) != 0) {
    return too_little();
  }
  HEARTH_ASSIGN_OR_RETURN(file_, File::Open(path_, O_RDWR));
  // Another upload may have left a shorter file since the check above.
  HEARTH_ASSIGN_OR_RETURN(const int64_t kept, file_.Size());
  if (kept < offset) return too_little();
  if (::ftruncate(file_.descriptor(), offset) != 0) return ErrnoStatus("cannot shorten " + path_);
  HEARTH_ASSIGN_OR_RETURN(
      received_, ReadPieces(file_, [this](std::string_view bytes) { hash_.Update(bytes); }));
  resumable_ = true;
  return absl::OkStatus();
}

absl::Status BlobStore::Upload::Append(std::string_view bytes) {
  absl::Status status = Write(bytes);
  resumable_ = status.ok() && remaining_bytes() > 0;
  return status;
}

absl::Status BlobStore::Upload::Write(std::string_view bytes) {
  if (std::cmp_greater(bytes.size(), remaining_bytes())) {
    return absl::InvalidArgumentError(absl::StrCat("blob ", id_.digest, " has more than the ",
                                                   WithCommas(size_), " bytes announced"));
  }
  hash_.Update(bytes);
  HEARTH_RETURN_IF_ERROR(file_.Write(bytes));
  received_ += static_cast<int64_t>(bytes.size());
  if (remaining_bytes() > 0) return absl::OkStatus();
  if (const std::string digest = hash_.Finish(); digest != id_.digest) {
    return absl::DataLossError(
        absl::StrCat("the bytes sent as blob ", id_.digest, " have the digest ", digest));
  }
  return store_.Install(std::move(file_), id_);
}

}  // namespace hearth
