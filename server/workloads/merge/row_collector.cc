#include "server/workloads/merge/row_collector.h"

#include <algorithm>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "base/status_macros.h"
#include "base/text.h"

namespace hearth::merge {

absl::Status BadIndex(const std::array<double, 3>& index) {
  return absl::InvalidArgumentError(
      absl::StrFormat("the index %g %g %g is not three whole numbers between -%d and %d", index[0],
                      index[1], index[2], kMaxIndex, kMaxIndex));
}

RowCollector::RowCollector(FileHeader header) : file_{.header = std::move(header)} {
  file_.rows.reserve(std::min(file_.header.rows, kMaxRows));
}

absl::Status RowCollector::CheckLimits() const {
  if (std::ssize(file_.rows) + file_.dropped.total() <= kMaxRows &&
      std::ssize(frames_) <= kMaxFrames) {
    return absl::OkStatus();
  }
  return absl::InvalidArgumentError(absl::StrCat("a job takes at most ", WithCommas(kMaxRows),
                                                 " rows on ", WithCommas(kMaxFrames), " frames"));
}

absl::StatusOr<UnmergedFile> RowCollector::Finish(
    absl::FunctionRef<Placement(FrameName)> place) && {
  HEARTH_RETURN_IF_ERROR(CheckLimits());
  std::vector<std::pair<FrameName, int32_t>> sorted(frames_.begin(), frames_.end());
  std::ranges::sort(sorted);
  std::vector<int32_t> final_number(sorted.size());
  int32_t sweep = 0;
  for (const auto& [name, provisional] : sorted) {
    const Placement placement = place(name);
    if (placement.starts_sweep && !file_.frames.empty()) ++sweep;
    final_number[provisional] = static_cast<int32_t>(file_.frames.size());
    file_.frames.push_back({sweep, static_cast<float>(placement.phi)});
    file_.labels.push_back({name.number, sweep});
  }
  for (Row& row : file_.rows) {
    row.frame = final_number[row.frame];
    file_.labels[row.frame].has_rows = true;
  }
  return std::move(file_);
}

}  // namespace hearth::merge
