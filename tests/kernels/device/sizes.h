#ifndef TESTS_KERNELS_DEVICE_SIZES_H_
#define TESTS_KERNELS_DEVICE_SIZES_H_

#include <cstdint>
#include <vector>

namespace hearth::testing {

// Every size up to 70, then each power of two up to `largest` with its neighbours, and a few sizes
// between.
inline std::vector<int64_t> AwkwardSizes(int64_t largest) {
  std::vector<int64_t> sizes;
  for (int64_t size = 0; size <= 70; ++size) sizes.push_back(size);
  for (int64_t power = 128; power <= largest; power *= 2) {
    sizes.insert(sizes.end(), {power * 2 / 3, power * 6 / 7, power - 1, power, power + 1});
  }
  return sizes;
}

}  // namespace hearth::testing

#endif  // TESTS_KERNELS_DEVICE_SIZES_H_
