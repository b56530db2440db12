#ifndef KERNELS_DEVICE_HOST_CLOCK_H_
#define KERNELS_DEVICE_HOST_CLOCK_H_

#include <chrono>
#include <vector>

namespace hearth {

// The marks of a stream whose work is done by the time that each call returns.
class HostClock {
 public:
  int Mark() {
    marks_.push_back(std::chrono::steady_clock::now());
    return static_cast<int>(marks_.size()) - 1;
  }

  double SecondsBetween(int first_mark, int second_mark) const {
    return std::chrono::duration<double>(marks_[second_mark] - marks_[first_mark]).count();
  }

 private:
  std::vector<std::chrono::steady_clock::time_point> marks_;
};

}  // namespace hearth

#endif  // KERNELS_DEVICE_HOST_CLOCK_H_
