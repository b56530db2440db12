#ifndef KERNELS_DEVICE_SPAN_H_
#define KERNELS_DEVICE_SPAN_H_

#include <cstdint>
#include <type_traits>

// Kernels are written with CUDA's qualifiers, which mean nothing to a C++ compiler.
#if !defined(__CUDACC__) && !defined(__host__)
#define __host__    // NOLINT(bugprone-reserved-identifier,readability-identifier-naming)
#define __device__  // NOLINT(bugprone-reserved-identifier,readability-identifier-naming)
#endif

namespace hearth {

// A view of device memory. Host code may pass it around but must not read through it, except in a
// form that only the CPU device runs.
template <class T>
class DeviceSpan {
 public:
  DeviceSpan() = default;
  __host__ __device__ DeviceSpan(T* data, int64_t size) : data_(data), size_(size) {}

  template <class Mutable>
    requires std::is_same_v<const Mutable, T>
  __host__ __device__ DeviceSpan(DeviceSpan<Mutable> other)  // NOLINT(*-explicit-constructor)
      : data_(other.data()), size_(other.size()) {}

  __host__ __device__ T* data() const { return data_; }
  __host__ __device__ int64_t size() const { return size_; }
  __host__ __device__ bool empty() const { return size_ == 0; }
  __host__ __device__ T& operator[](int64_t i) const { return data_[i]; }

  __host__ __device__ DeviceSpan subspan(int64_t first, int64_t count) const {
    return {data_ == nullptr ? nullptr : data_ + first, count};
  }

 private:
  T* data_ = nullptr;
  int64_t size_ = 0;
};

}  // namespace hearth

#endif  // KERNELS_DEVICE_SPAN_H_
