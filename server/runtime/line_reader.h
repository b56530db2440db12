#ifndef SERVER_RUNTIME_LINE_READER_H_
#define SERVER_RUNTIME_LINE_READER_H_

#include <cstdint>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "base/file.h"

namespace hearth {

inline constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf";

// Reads text as any editor may have saved it: lines end in LF, CRLF or CR, and there may be a
// UTF-8 byte-order mark.
class LineReader {
 public:
  static constexpr size_t kLongestLine = 1 << 16;

  // Starts at byte `offset`, which follows `lines_before` lines.
  explicit LineReader(const File& file, int64_t offset = 0, int64_t lines_before = 0)
      : file_(file), buffer_(4 * kLongestLine), read_(offset), line_number_(lines_before) {}

  // Sets `line` to the next line that is not blank, without the space around it. It is good until
  // the next call. Returns false at the end of the file, or when status() has an error.
  bool Next(std::string_view& line);

  // The same for formats with fixed columns: it keeps blank lines, and the space around a line.
  bool NextAsIs(std::string_view& line);

  const absl::Status& status() const { return status_; }

  // Of the last line returned, from 1.
  int64_t line_number() const { return line_number_; }

  // Where the next line starts.
  int64_t offset() const { return read_ - static_cast<int64_t>(unread_.size()); }

 private:
  void Refill();

  const File& file_;
  std::vector<char> buffer_;
  std::string_view unread_;
  int64_t read_;
  bool at_end_ = false;
  int64_t line_number_;
  absl::Status status_;
};

}  // namespace hearth

#endif  // SERVER_RUNTIME_LINE_READER_H_
