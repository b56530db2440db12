#include "base/hash_file.h"

#include <array>

#include "base/status_macros.h"

namespace hearth {

absl::StatusOr<int64_t> ReadPieces(const File& file, absl::FunctionRef<void(std::string_view)> take,
                                   const std::stop_token& stop) {
  std::array<char, 65536> buffer;
  int64_t total = 0;
  while (!stop.stop_requested()) {
    HEARTH_ASSIGN_OR_RETURN(const size_t count, file.Read(buffer));
    take({buffer.data(), count});
    total += static_cast<int64_t>(count);
    if (count < buffer.size()) return total;
  }
  return absl::CancelledError("cancelled");
}

}  // namespace hearth
