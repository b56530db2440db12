#ifndef KERNELS_DEVICE_MODE_LAYOUT_H_
#define KERNELS_DEVICE_MODE_LAYOUT_H_

#include <algorithm>
#include <cstdint>
#include <cstring>

#include "kernels/device/fft.h"

namespace hearth {

// A mode's whole wavelengths across the grid. On an axis of length n it lies in (-n/2, n/2], so
// the Nyquist mode is positive.
struct Wave {
  int x;
  int y;
  int z;
};

// The component of a Wave at `index`, in [0, n), and back.
__host__ __device__ inline int WaveAt(int index, int n) {
  return 2 * index <= n ? index : index - n;
}
__host__ __device__ inline int IndexOfWave(int wave, int n) { return wave < 0 ? wave + n : wave; }

// What multiplies the modes of an inverse transform.
enum class WeightKind : uint8_t {
  kMirrored,   // Real, and unchanged by the sign of each component. It sees only those >= 0.
  kReal,       // Real, and the same at k and -k.
  kImaginary,  // i times a real number that is opposite at k and -k.
};

// Where the modes of a real grid lie in an array of floats. Half of them are stored. That is the
// order of fft.h, unless the device is the CPU and the lengths suit cpu/pencil_fft.h. Then it is
// [y >= 0][x / kBlock][z][re, im][x % kBlock].
class ModeLayout {
 public:
  static constexpr int kBlock = 16;

  ModeLayout(DeviceKind kind, const GridShape& shape)
      : shape_(shape),
        pencils_(kind == DeviceKind::kCpu && IsSmooth(shape.x) && IsSmooth(shape.y) &&
                 IsSmooth(shape.z)) {}

  // An upper bound on any device, for planning.
  static int64_t MostBytes(const GridShape& shape) {
    return int64_t{sizeof(float)} *
           std::max(ModeLayout(DeviceKind::kCpu, shape).floats(), 2 * shape.modes());
  }

  __host__ __device__ const GridShape& shape() const { return shape_; }
  __host__ __device__ bool pencils() const { return pencils_; }
  int64_t floats() const { return pencils_ ? Place(0, shape_.y / 2 + 1, 0) : 2 * shape_.modes(); }

  // Of the real part of a stored mode, by its index along each axis.
  __host__ __device__ int64_t Place(int x, int y, int z) const {
    if (!pencils_) return 2 * ((int64_t{x} * shape_.y + y) * shape_.half_z() + z);
    const int64_t blocks = (shape_.x + kBlock - 1) / kBlock;
    return ((y * blocks + x / kBlock) * shape_.z + z) * (2 * int64_t{kBlock}) + x % kBlock;
  }

  __host__ __device__ void Write(DeviceSpan<float> modes, int64_t place, Complex value) const {
    modes[place] = value.re;
    modes[place + imaginary_offset()] = value.im;
  }

  // Any mode, stored or not, by its index along each axis.
  __host__ __device__ Complex Read(DeviceSpan<const float> modes, int x, int y, int z) const {
    const bool stored = pencils_ ? 2 * y <= shape_.y : 2 * z <= shape_.z;
    const int64_t place =
        stored ? Place(x, y, z)
               : Place(Mirror(x, shape_.x), Mirror(y, shape_.y), Mirror(z, shape_.z));
    const float im = modes[place + imaginary_offset()];
    return {modes[place], stored ? im : -im};
  }

  // Read for every x of one y and z, in a layout of pencils.
  void ReadPencil(DeviceSpan<const float> modes, int y, int z, float* re, float* im) const {
    const int n = shape_.x;
    const bool stored = 2 * y <= shape_.y;
    for (int x = 0; x < n; x += kBlock) {
      const float* from =
          &modes[stored ? Place(x, y, z) : Place(x, shape_.y - y, Mirror(z, shape_.z))];
      if (x + kBlock <= n) {
        std::memcpy(re + x, from, kBlock * sizeof(float));
        std::memcpy(im + x, from + kBlock, kBlock * sizeof(float));
      } else {
        std::copy_n(from, n - x, re + x);
        std::copy_n(from + kBlock, n - x, im + x);
      }
    }
    if (stored) return;
    std::reverse(re + 1, re + n);
    std::reverse(im + 1, im + n);
    for (int x = 0; x < n; ++x) im[x] = -im[x];
  }

  // The index of -k.
  __host__ __device__ static int Mirror(int index, int n) { return index == 0 ? 0 : n - index; }

 private:
  static bool IsSmooth(int n) {
    for (const int prime : {2, 3, 5, 7}) {
      while (n > 1 && n % prime == 0) n /= prime;
    }
    return n == 1;
  }

  __host__ __device__ int imaginary_offset() const { return pencils_ ? kBlock : 1; }

  GridShape shape_;
  bool pencils_;
};

}  // namespace hearth

#endif  // KERNELS_DEVICE_MODE_LAYOUT_H_
