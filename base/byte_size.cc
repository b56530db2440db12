#include "base/byte_size.h"

#include <algorithm>
#include <cmath>
#include <string_view>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "base/text.h"

namespace hearth {
namespace {

// 0 for an unknown unit.
double BytesIn(const std::string& unit) {
  if (unit.empty() || unit == "b") return 1;
  const size_t index = std::string_view("kmgt").find(unit[0]);
  if (index == std::string_view::npos) return 0;
  const auto power = static_cast<double>(index + 1);
  const std::string rest = unit.substr(1);
  if (rest == "b") return std::pow(1000, power);
  return rest.empty() || rest == "i" || rest == "ib" ? std::pow(1024, power) : 0;
}

}  // namespace

absl::StatusOr<int64_t> ParseByteSize(const std::string& text) {
  const size_t digits = std::min(text.find_first_not_of("0123456789. "), text.size());
  double number = 0;
  if (absl::SimpleAtod(text.substr(0, digits), &number)) {
    const double bytes = number * BytesIn(absl::AsciiStrToLower(text.substr(digits)));
    if (bytes >= 1 && bytes < 0x1p62) return std::llround(bytes);
  }
  return absl::InvalidArgumentError("'" + Printable(text) +
                                    "' is not a size above zero; write it like 512MiB or 8G");
}

}  // namespace hearth
