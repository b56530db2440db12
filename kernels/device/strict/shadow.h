#ifndef KERNELS_DEVICE_STRICT_SHADOW_H_
#define KERNELS_DEVICE_STRICT_SHADOW_H_

#include <bit>
#include <cstddef>
#include <cstdint>
#include <span>
#include <utility>
#include <vector>

namespace hearth::strict {

// Whether kernels report their accesses. The compiler cannot add those hooks together with
// AddressSanitizer's.
#ifdef __SANITIZE_ADDRESS__
inline constexpr bool kSeesAccesses = false;
#else
inline constexpr bool kSeesAccesses = true;
#endif

// Who made an access, and when.
struct Stamp {
  static constexpr uint64_t kNever = 0;
  static constexpr uint64_t kHostTime = 1;  // Before every launch.

  uint64_t time : 53;
  uint64_t crowded : 1;  // Other threads made atomic updates too, in no order.
  uint64_t thread : 10;
};

// The history of each byte in a range of memory.
class Shadow {
 public:
  struct Cell {
    Stamp writer;
    Stamp reader;
    Stamp updater;  // By an atomic.
  };

  explicit Shadow(size_t bytes) : shift_(std::countr_zero(bytes | 8)), cells_(bytes >> shift_) {}

  // The cells of exactly these bytes. A cell starts out covering up to 8, and all of them split
  // when an access first needs finer ones.
  std::span<Cell> Cover(size_t offset, size_t bytes) {
    if (const int shift = std::countr_zero(offset | bytes); shift < shift_) Split(shift);
    return {cells_.data() + (offset >> shift_), bytes >> shift_};
  }

 private:
  void Split(int shift) {
    std::vector<Cell> finer(cells_.size() << (shift_ - shift));
    for (size_t i = 0; i < finer.size(); ++i) finer[i] = cells_[i >> (shift_ - shift)];
    cells_ = std::move(finer);
    shift_ = shift;
  }

  int shift_;
  std::vector<Cell> cells_;
};

}  // namespace hearth::strict

#endif  // KERNELS_DEVICE_STRICT_SHADOW_H_
