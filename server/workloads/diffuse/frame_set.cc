#include "server/workloads/diffuse/frame_set.h"

#include <algorithm>
#include <sstream>

#include "absl/strings/str_cat.h"
#include "base/sha256.h"

namespace hearth::diffuse {

FrameSet FrameSet::Of(const FrameSequence& sequence) {
  Sha256 hash;
  for (const TrajectoryFile& file : sequence.files) hash.Update(file.digest);
  return {hash.Finish().substr(0, 16), sequence.first,
          sequence.first + (sequence.size() - 1) * sequence.stride,
          sequence.size() > 1 ? sequence.stride : 1};
}

std::optional<FrameSet> FrameSet::Parse(std::string_view text) {
  constexpr int64_t kMostFrames = int64_t{1} << 32;
  std::istringstream words{std::string(text)};
  FrameSet set;
  std::string joint;
  words >> set.first >> joint >> set.last >> joint >> set.stride >> joint >> set.trajectory;
  if (!words || set.first < 0 || set.last < set.first || set.last > kMostFrames || set.stride < 1 ||
      set.stride > kMostFrames) {
    return std::nullopt;
  }
  return set;
}

std::string FrameSet::Text() const { return absl::StrCat(Range(), " of ", trajectory); }

std::string FrameSet::Range() const { return absl::StrCat(first, " to ", last, " by ", stride); }

bool FrameSet::Overlaps(const FrameSet& other) const {
  if (stride < other.stride) return other.Overlaps(*this);
  // Within the other's range, the pattern repeats after its stride in steps.
  int64_t frame =
      first + (std::max<int64_t>(other.first - first, 0) + stride - 1) / stride * stride;
  for (int64_t step = 0; step < other.stride && frame <= last; ++step, frame += stride) {
    if (other.Has(frame)) return true;
  }
  return false;
}

bool FrameSet::Covers(const FrameSet& other) const {
  return Has(other.first) && Has(other.last) &&
         (other.first == other.last || other.stride % stride == 0);
}

}  // namespace hearth::diffuse
