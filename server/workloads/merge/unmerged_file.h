#ifndef SERVER_WORKLOADS_MERGE_UNMERGED_FILE_H_
#define SERVER_WORKLOADS_MERGE_UNMERGED_FILE_H_

// A reflection file of any format, read into the host's memory.

#include <cstdint>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "base/file.h"
#include "kernels/merge/rows.h"
#include "server/workloads/merge/crystal.h"

namespace hearth::merge {

struct FileHeader {
  Cell cell = {};
  std::string space_group;          // Empty if the file names none.
  std::vector<double> wavelengths;  // In angstroms. Empty if the file gives none.
  int64_t rows = 0;                 // An estimate, for a text format.
  bool may_have_parts = false;
  bool has_angles = false;  // If not, frames are taken to be one degree apart.
  // What the reader assumes, without the file's name.
  std::vector<std::string> notes;
};

// How the file names a frame.
struct FrameLabel {
  int32_t number = 0;
  int32_t sweep = 0;  // From 0 in each file.
  bool has_rows = false;
};

// The rows that a reader leaves out. See RowCounts in merge.proto.
struct DroppedRows {
  int64_t invalid = 0;
  int64_t misfit = 0;
  int64_t flagged = 0;
  int64_t incomplete = 0;

  int64_t total() const { return invalid + misfit + flagged + incomplete; }
  DroppedRows& operator+=(const DroppedRows& other) {
    invalid += other.invalid;
    misfit += other.misfit;
    flagged += other.flagged;
    incomplete += other.incomplete;
    return *this;
  }
};

struct UnmergedFile {
  FileHeader header;
  std::vector<Row> rows;
  std::vector<Frame> frames;
  std::vector<FrameLabel> labels;  // One for each frame.
  DroppedRows dropped;
  std::vector<std::string> notes;  // As the header's, from reading the rows.
};

// Takes the fraction of the file that has been read. An error ends the reading.
using ReadProgress = absl::FunctionRef<absl::Status(double)>;

// Both tell the format from the contents. A fault in the file is INVALID_ARGUMENT, and the message
// starts with the file's name.
absl::StatusOr<FileHeader> ReadHeader(const File& file);
absl::StatusOr<UnmergedFile> ReadUnmerged(const File& file, ReadProgress progress);

}  // namespace hearth::merge

#endif  // SERVER_WORKLOADS_MERGE_UNMERGED_FILE_H_
