#ifndef SERVER_WORKLOADS_DIFFUSE_FRAME_SET_H_
#define SERVER_WORKLOADS_DIFFUSE_FRAME_SET_H_

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "server/workloads/diffuse/frames.h"

namespace hearth::diffuse {

// Which frames a result holds, in a form that fits a line of its file's history.
struct FrameSet {
  static FrameSet Of(const FrameSequence& sequence);
  // Reads what Text gives.
  static std::optional<FrameSet> Parse(std::string_view text);
  std::string Text() const;

  // "0 to 90 by 10".
  std::string Range() const;

  // Both are for sets of one trajectory.
  bool Overlaps(const FrameSet& other) const;
  bool Covers(const FrameSet& other) const;

  std::string trajectory;  // Follows from the contents of its files.
  int64_t first = 0;
  int64_t last = 0;  // It is in the set.
  int64_t stride = 1;

 private:
  bool Has(int64_t frame) const {
    return frame >= first && frame <= last && (frame - first) % stride == 0;
  }
};

}  // namespace hearth::diffuse

#endif  // SERVER_WORKLOADS_DIFFUSE_FRAME_SET_H_
