#include "server/runtime/line_reader.h"

#include <algorithm>
#include <cstring>
#include <span>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "base/text.h"

namespace hearth {
namespace {

// The position of the first CR or LF. It looks a short way at a time, so that a file with only one
// of the two is not searched to its end for the other at every line.
size_t FindLineEnd(std::string_view text) {
  constexpr size_t kStep = 256;
  for (size_t start = 0; start < text.size(); start += kStep) {
    const std::string_view piece = text.substr(start, kStep);
    const size_t feed = piece.find('\n');
    const size_t end = std::min(feed, piece.substr(0, feed).find('\r'));
    if (end != std::string_view::npos) return start + end;
  }
  return text.size();
}

}  // namespace

void LineReader::Refill() {
  const size_t kept = unread_.size();
  if (kept > 0) std::memmove(buffer_.data(), unread_.data(), kept);
  const absl::StatusOr<size_t> count = file_.ReadAt(read_, std::span(buffer_).subspan(kept));
  status_.Update(count.status());
  unread_ = {buffer_.data(), kept + count.value_or(0)};
  at_end_ = unread_.size() < buffer_.size();
  if (read_ == 0 && unread_.starts_with(kByteOrderMark))
    unread_.remove_prefix(kByteOrderMark.size());
  read_ += static_cast<int64_t>(count.value_or(0));
}

bool LineReader::NextAsIs(std::string_view& line) {
  // Room for the longest line and a CRLF.
  if (!at_end_ && unread_.size() < kLongestLine + 2) Refill();
  if (!status_.ok() || unread_.empty()) return false;
  ++line_number_;
  const size_t end = FindLineEnd(unread_);
  if (end > kLongestLine) {
    status_ = absl::InvalidArgumentError(absl::StrCat("line ", line_number_, " is longer than ",
                                                      WithCommas(kLongestLine), " characters"));
    return false;
  }
  line = unread_.substr(0, end);
  unread_.remove_prefix(end);
  unread_.remove_prefix(unread_.starts_with("\r\n") ? 2 : std::min<size_t>(1, unread_.size()));
  return true;
}

bool LineReader::Next(std::string_view& line) {
  do {
    if (!NextAsIs(line)) return false;
    while (!line.empty() && absl::ascii_isspace(line.back())) line.remove_suffix(1);
    while (!line.empty() && absl::ascii_isspace(line.front())) line.remove_prefix(1);
  } while (line.empty());
  return true;
}

}  // namespace hearth
