#ifndef SERVER_WORKLOADS_DIFFUSE_FORMATS_FRAME_SOURCES_H_
#define SERVER_WORKLOADS_DIFFUSE_FORMATS_FRAME_SOURCES_H_

// What each trajectory format gives to trajectory.cc, which makes the checks that all share.

#include <functional>

#include "server/workloads/diffuse/formats/parsing.h"
#include "server/workloads/diffuse/formats/trajectory.h"

namespace hearth::diffuse::formats {

// Fills the coordinates of a frame that exists, and returns its edges as columns, or zeros. Each
// copy has buffers of its own.
using Decoder = std::function<absl::StatusOr<crystal::Matrix>(int64_t frame, std::span<float> xyz)>;

// It refers to the file that it was made from.
struct FrameSource {
  int64_t atoms = 0;
  int64_t frames = 0;
  bool cut_short = false;  // Whether part of one more frame follows.
  std::vector<std::string> notes;
  int64_t reader_bytes = 0;
  Decoder decoder;  // Never called, only copied.
};

absl::StatusOr<FrameSource> OpenXtc(const File& file, Checkpoint checkpoint);
absl::StatusOr<FrameSource> OpenTrr(const File& file, Checkpoint checkpoint);
absl::StatusOr<FrameSource> OpenDcd(const File& file);
absl::StatusOr<FrameSource> OpenNetCdf(const File& file);

// For a frame whose header is wrong, which hides all that follow it.
absl::Status DamagedFrame(int64_t frame, int64_t offset, const std::string& fault);

absl::Status CheckAtomCount(int64_t atoms);

}  // namespace hearth::diffuse::formats

#endif  // SERVER_WORKLOADS_DIFFUSE_FORMATS_FRAME_SOURCES_H_
