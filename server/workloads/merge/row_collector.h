#ifndef SERVER_WORKLOADS_MERGE_ROW_COLLECTOR_H_
#define SERVER_WORKLOADS_MERGE_ROW_COLLECTOR_H_

#include <array>
#include <cmath>
#include <compare>
#include <cstdint>
#include <optional>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/functional/function_ref.h"
#include "server/workloads/merge/unmerged_file.h"

namespace hearth::merge {

// A frame as a file names it. `set` tells apart runs of images that reuse the numbers.
struct FrameName {
  int32_t set = 0;
  int32_t number = 0;

  auto operator<=>(const FrameName&) const = default;

  template <class Hash>
  friend Hash AbslHashValue(Hash hash, const FrameName& name) {
    return Hash::combine(std::move(hash), (int64_t{name.set} << 32) + name.number);
  }
};

// `value` as an integer, if it is one and lies within +-limit.
inline std::optional<int32_t> AsInteger(double value, int32_t limit) {
  if (!(std::fabs(value) <= limit)) return std::nullopt;
  const auto integer = static_cast<int32_t>(value);
  return integer == value ? std::optional(integer) : std::nullopt;
}

// The error for an index that AsInteger refuses under kMaxIndex.
absl::Status BadIndex(const std::array<double, 3>& index);

// Applies the rules that every format shares: which rows to drop, and how to number the frames.
class RowCollector {
 public:
  struct Placement {
    double phi = 0;
    bool starts_sweep = false;
  };

  explicit RowCollector(FileHeader header);

  // Keeps the row, or counts it as dropped. Its `frame` is ignored.
  void Add(Row row, FrameName frame) {
    // Inside these limits no product or quotient that the kernels form can overflow.
    constexpr float kLargest = 1e15F;
    const bool finite = std::fabs(row.intensity) < kLargest && std::fabs(row.sigma) < kLargest;
    if (finite && row.sigma <= 0) {
      ++file_.dropped.misfit;
    } else if (!finite || row.sigma < 1 / kLargest || row.index == Miller{}) {
      ++file_.dropped.invalid;
    } else if (row.part.whole != 0 && row.part.flagged != 0) {
      ++file_.dropped.flagged;
    } else {
      row.frame = AddFrame(frame);
      file_.rows.push_back(row);
    }
  }

  DroppedRows& dropped() { return file_.dropped; }

  // Makes a frame known, even if it has no rows. Returns its provisional number.
  int32_t AddFrame(FrameName frame) {
    return frames_.try_emplace(frame, static_cast<int32_t>(frames_.size())).first->second;
  }

  // Fails once there are more rows or frames than a job can hold.
  absl::Status CheckLimits() const;

  // `place` is called for each frame, in the order of their names.
  absl::StatusOr<UnmergedFile> Finish(absl::FunctionRef<Placement(FrameName)> place) &&;

 private:
  UnmergedFile file_;
  absl::flat_hash_map<FrameName, int32_t> frames_;
};

}  // namespace hearth::merge

#endif  // SERVER_WORKLOADS_MERGE_ROW_COLLECTOR_H_
