#include "server/workloads/merge/merged_rows.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "absl/strings/str_format.h"
#include "base/file.h"
#include "base/status_macros.h"
#include "server/workloads/merge/mtz_header.h"

namespace hearth::merge {

absl::StatusOr<std::vector<MergedReflection>> ReadMergedRows(const std::string& path,
                                                             int64_t count) {
  HEARTH_ASSIGN_OR_RETURN(const std::string bytes, ReadFile(path));
  // The second word is the position of the header, in words from 1.
  int32_t header_word = 0;
  if (bytes.size() >= MtzHeader::kTableOffset) std::memcpy(&header_word, &bytes[4], 4);
  const int64_t table_bytes = 4 * (int64_t{header_word} - 1) - MtzHeader::kTableOffset;
  const size_t row_bytes = count > 0 && table_bytes > 0 ? table_bytes / count : 0;
  if (row_bytes == 0 || row_bytes > sizeof(MergedReflection) || table_bytes % count != 0 ||
      MtzHeader::kTableOffset + table_bytes > std::ssize(bytes)) {
    return absl::DataLossError(absl::StrFormat("%s does not hold %d reflections", path, count));
  }
  std::vector<MergedReflection> rows(count);
  for (int64_t i = 0; i < count; ++i) {
    std::memcpy(&rows[i], &bytes[MtzHeader::kTableOffset + i * row_bytes], row_bytes);
  }
  return rows;
}

MergeDifference Compare(std::span<const MergedReflection> first,
                        std::span<const MergedReflection> second) {
  if (first.size() != second.size()) return {.largest_shift = INFINITY};
  MergeDifference difference;
  for (size_t i = 0; i < first.size(); ++i) {
    const MergedReflection& a = first[i];
    const MergedReflection& b = second[i];
    const double shift = std::fabs(a.mean - b.mean) / b.sigma + std::fabs(a.sigma / b.sigma - 1);
    if (a.h != b.h || a.k != b.k || a.l != b.l || !std::isfinite(shift + a.count + b.count)) {
      return {.largest_shift = INFINITY};
    }
    difference.observations += static_cast<int64_t>(b.count);
    difference.different_rejections += static_cast<int64_t>(std::fabs(a.count - b.count));
    if (a.count == b.count) difference.largest_shift = std::max(difference.largest_shift, shift);
  }
  return difference;
}

}  // namespace hearth::merge
