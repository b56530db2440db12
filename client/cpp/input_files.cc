#include "client/cpp/input_files.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <filesystem>
#include <map>
#include <optional>
#include <utility>

#include "absl/strings/match.h"
#include "base/file.h"
#include "base/status_macros.h"
#include "base/text.h"
#include "client/cpp/digest_memo.h"

namespace hearth {
namespace {

constexpr int64_t kChunkBytes = 256 << 10;
constexpr int kUploadAttempts = 3;

absl::Status BadInput(const absl::Status& cause) {
  return absl::IsCancelled(cause) ? cause : absl::InvalidArgumentError(cause.message());
}

absl::Status Changed(const std::string& path) {
  return absl::FailedPreconditionError(
      path + " changed while it was being read; run again once nothing is writing it");
}

struct OpenInput {
  File file;
  struct stat status{};
};

absl::StatusOr<OpenInput> Open(const std::string& path) {
  // Without O_NONBLOCK, opening a pipe would wait for a writer.
  absl::StatusOr<File> file = File::Open(path, O_RDONLY | O_NONBLOCK);
  if (!file.ok()) return BadInput(file.status());
  OpenInput input{.file = *std::move(file)};
  if (::fstat(input.file.descriptor(), &input.status) != 0) {
    return BadInput(ErrnoStatus("cannot examine " + path));
  }
  if (S_ISDIR(input.status.st_mode)) {
    return absl::InvalidArgumentError(path + " is a folder; name the files in it");
  }
  if (!S_ISREG(input.status.st_mode)) {
    return absl::InvalidArgumentError(
        path + " is a pipe or a device, which cannot be read twice; save it to a file first");
  }
  return input;
}

absl::StatusOr<v1::NamedBlob> HashOne(const std::string& path, const std::string& memo_folder,
                                      const std::stop_token& stop) {
  HEARTH_ASSIGN_OR_RETURN(const OpenInput input, Open(path));
  const absl::StatusOr<FileDigest> read =
      DigestOf(input.file, input.status.st_size, memo_folder, stop);
  if (!read.ok()) return BadInput(read.status());
  struct stat after{};
  if (::fstat(input.file.descriptor(), &after) != 0 || read->size != input.status.st_size ||
      after.st_mtim.tv_sec != input.status.st_mtim.tv_sec ||
      after.st_mtim.tv_nsec != input.status.st_mtim.tv_nsec) {
    return Changed(path);
  }
  v1::NamedBlob blob;
  blob.set_digest(read->digest);
  blob.set_size(read->size);
  return blob;
}

std::string FileName(const std::string& path) { return path.substr(path.rfind('/') + 1); }

// The path without what would lead out of a folder.
std::string RelativeName(const std::string& path) {
  std::string name = std::filesystem::path(path).lexically_normal().relative_path();
  while (name.starts_with("../")) name.erase(0, 3);
  return name;
}

void Report(const CallOptions& options, const char* stage, double done, double total) {
  if (!options.on_progress) return;
  v1::Progress progress;
  progress.set_stage(stage);
  if (total > 0) progress.set_fraction(done / total);
  options.on_progress(progress);
}

// What is left to send of one file.
struct Transfer {
  const std::string& path;
  const v1::NamedBlob& blob;
  int64_t offset;
};

// Cuts transfers into the messages of one upload.
class Chunker {
 public:
  explicit Chunker(std::vector<Transfer> transfers) : transfers_(std::move(transfers)) {}

  absl::StatusOr<bool> Next(v1::UploadRequest& request) {
    if (index_ == transfers_.size()) return false;
    Transfer& transfer = transfers_[index_];
    request.clear_header();
    if (!input_) {
      HEARTH_ASSIGN_OR_RETURN(input_, Open(transfer.path));
      request.mutable_header()->set_digest(transfer.blob.digest());
      request.mutable_header()->set_size(transfer.blob.size());
      request.mutable_header()->set_offset(transfer.offset);
    }
    std::string& data = *request.mutable_data();
    data.resize(std::min(kChunkBytes, transfer.blob.size() - transfer.offset));
    const absl::StatusOr<size_t> count = input_->file.ReadAt(transfer.offset, data);
    if (!count.ok()) return BadInput(count.status());
    if (*count != data.size()) return Changed(transfer.path);
    transfer.offset += std::ssize(data);
    if (transfer.offset == transfer.blob.size()) {
      if (input_->file.Size().value_or(-1) != transfer.blob.size()) return Changed(transfer.path);
      input_.reset();
      ++index_;
    }
    return true;
  }

 private:
  std::vector<Transfer> transfers_;
  size_t index_ = 0;
  std::optional<OpenInput> input_;
};

}  // namespace

absl::StatusOr<InputFiles> InputFiles::Hash(const std::vector<std::string>& paths,
                                            const std::string& memo_folder,
                                            const CallOptions& options) {
  std::map<std::string, int> uses;
  for (const std::string& path : paths) ++uses[FileName(path)];
  InputFiles files;
  files.paths_ = paths;
  for (const std::string& path : paths) {
    Report(options, "hashing", static_cast<double>(files.blobs_.size()),
           static_cast<double>(paths.size()));
    HEARTH_ASSIGN_OR_RETURN(v1::NamedBlob blob, HashOne(path, memo_folder, options.stop));
    blob.set_name(Printable(uses[FileName(path)] == 1 ? FileName(path) : RelativeName(path)));
    files.blobs_.push_back(std::move(blob));
  }
  return files;
}

absl::Status InputFiles::UploadMissing(Connection& connection, const CallOptions& options) {
  for (int attempt = 1;; ++attempt) {
    absl::Status status = TryUpload(connection, options);
    if (absl::IsDataLoss(status)) {
      for (size_t i = 0; i < paths_.size(); ++i) {
        if (!absl::StrContains(status.message(), blobs_[i].digest())) continue;
        HEARTH_ASSIGN_OR_RETURN(const v1::NamedBlob now,
                                HashOne(paths_[i], /*memo_folder=*/"", options.stop));
        if (now.digest() != blobs_[i].digest()) return Changed(paths_[i]);
      }
    }
    // What an earlier upload left was wrong, or another upload has taken it over.
    const bool bad_resume = absl::IsDataLoss(status) || absl::IsAborted(status);
    if (!bad_resume || attempt == kUploadAttempts) return status;
  }
}

absl::Status InputFiles::TryUpload(Connection& connection, const CallOptions& options) {
  v1::FindMissingRequest question;
  for (const v1::NamedBlob& blob : blobs_) question.add_digests(blob.digest());
  HEARTH_ASSIGN_OR_RETURN(const auto answer, connection.FindMissing(question, options.stop));
  std::map<std::string, int64_t> received;
  for (const auto& missing : answer.missing())
    received[missing.digest()] = missing.received_bytes();

  std::vector<Transfer> transfers;
  int64_t total = 0;
  for (size_t i = 0; i < blobs_.size(); ++i) {
    const auto entry = received.extract(blobs_[i].digest());
    if (entry.empty()) continue;
    const int64_t offset = std::clamp<int64_t>(entry.mapped(), 0, blobs_[i].size());
    transfers.push_back({.path = paths_[i], .blob = blobs_[i], .offset = offset});
    total += blobs_[i].size() - offset;
  }
  if (transfers.empty()) return absl::OkStatus();

  Chunker chunker(std::move(transfers));
  const int64_t before = uploaded_bytes_;
  const auto next = [&](v1::UploadRequest& request) {
    Report(options, "uploading", static_cast<double>(uploaded_bytes_ - before),
           static_cast<double>(total));
    absl::StatusOr<bool> more = chunker.Next(request);
    if (more.value_or(false)) uploaded_bytes_ += std::ssize(request.data());
    return more;
  };
  return connection.Upload(next, options.stop);
}

}  // namespace hearth
