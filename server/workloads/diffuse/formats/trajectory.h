#ifndef SERVER_WORKLOADS_DIFFUSE_FORMATS_TRAJECTORY_H_
#define SERVER_WORKLOADS_DIFFUSE_FORMATS_TRAJECTORY_H_

// XTC, TRR, DCD, Amber NetCDF, and PDB or mmCIF files of one or more models.

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "base/file.h"
#include "server/workloads/common/cell.h"
#include "server/workloads/diffuse/formats/structure.h"

namespace hearth::diffuse::formats {

// A frame's orthogonalisation matrix: its columns are the box's edges, in angstroms. Absent if the
// frame has no box, or a zero one. crystal::CellOf gives its cell, and crystal::Inverse the matrix
// that makes the frame's coordinates fractional.
using Box = std::optional<crystal::Matrix>;

// Decodes frames, in any order. One thread at a time may use it.
class FrameReader {
 public:
  virtual ~FrameReader() = default;

  // Fills `xyz`, which must hold 3 * atoms() values, with x, y and z of each atom in turn:
  // Cartesian, in angstroms, not wrapped. `frame` counts from 0. Damage, and a coordinate that is
  // not finite, are errors that name the file and the frame.
  virtual absl::StatusOr<Box> Read(int64_t frame, std::span<float> xyz) = 0;
};

// One file. Safe to use from any thread. It keeps a few bytes for each frame, and no coordinates.
class Trajectory {
 public:
  // Finds the frames without decoding them, and calls `checkpoint` as that goes on. Fails if there
  // is no complete frame.
  static absl::StatusOr<std::unique_ptr<Trajectory>> Open(
      File file, absl::FunctionRef<absl::Status()> checkpoint);

  virtual ~Trajectory() = default;

  const std::string& name() const { return file_.name(); }
  // "XTC", "TRR", "DCD", "NetCDF", "PDB" or "mmCIF".
  const std::string& format() const { return format_; }
  int64_t atoms() const { return atoms_; }
  // Those that are complete and have positions.
  int64_t frames() const { return frames_; }
  // What was skipped, such as a last frame that is cut short, as whole warnings that name the file.
  const std::vector<std::string>& notes() const { return notes_; }

  // Fails, giving both numbers, unless a frame has one atom for each of the topology's sites.
  absl::Status CheckMatches(const Structure& topology) const;

  // Readers work at the same time as each other. They must not outlive the trajectory.
  virtual absl::StatusOr<std::unique_ptr<FrameReader>> NewReader() const = 0;

  // About the most host memory that one reader holds.
  virtual int64_t reader_bytes() const = 0;

 protected:
  Trajectory(File file, std::string format) : file_(std::move(file)), format_(std::move(format)) {}

  File file_;
  std::string format_;
  int64_t atoms_ = 0;
  int64_t frames_ = 0;
  std::vector<std::string> notes_;
};

}  // namespace hearth::diffuse::formats

#endif  // SERVER_WORKLOADS_DIFFUSE_FORMATS_TRAJECTORY_H_
