#ifndef BASE_TEXT_H_
#define BASE_TEXT_H_

#include <cstdint>
#include <string>
#include <string_view>

namespace hearth {

// 23255 becomes "23,255".
std::string WithCommas(int64_t value);

// 1572864 becomes "1.5 MiB".
std::string HumanBytes(int64_t bytes);

// `text` with each control character, and each byte that is not valid UTF-8, written as \xNN. The
// result is safe in a protobuf string, a log line and a terminal.
std::string Printable(std::string_view text);

}  // namespace hearth

#endif  // BASE_TEXT_H_
