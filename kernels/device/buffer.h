#ifndef KERNELS_DEVICE_BUFFER_H_
#define KERNELS_DEVICE_BUFFER_H_

#include <cstdint>
#include <memory>
#include <type_traits>
#include <utility>

#include "kernels/device/span.h"

namespace hearth {

// Takes back the memory of a Buffer.
class MemorySource {
 public:
  virtual ~MemorySource() = default;
  virtual void Release(void* data, int64_t bytes) = 0;
};

struct ReleaseMemory {
  std::shared_ptr<MemorySource> source;
  int64_t bytes = 0;
  void operator()(void* data) const { source->Release(data, bytes); }
};

using DeviceMemory = std::unique_ptr<void, ReleaseMemory>;

// Owns an array on a device. Stream::Allocate makes one.
//
// It may be destroyed while work on the stream that made it is still queued, and it may outlive
// that stream, but not the device. Any other stream that used it must be synchronised first.
template <class T>
class Buffer {
  static_assert(std::is_trivially_copyable_v<T>);

 public:
  Buffer() = default;
  Buffer(DeviceMemory memory, int64_t size) : memory_(std::move(memory)), size_(size) {}
  Buffer(Buffer&& other) noexcept
      : memory_(std::move(other.memory_)), size_(std::exchange(other.size_, 0)) {}
  Buffer& operator=(Buffer&& other) noexcept {
    memory_ = std::move(other.memory_);
    size_ = std::exchange(other.size_, 0);
    return *this;
  }

  int64_t size() const { return size_; }
  int64_t bytes() const { return size_ * static_cast<int64_t>(sizeof(T)); }

  DeviceSpan<T> span() { return {static_cast<T*>(memory_.get()), size_}; }
  DeviceSpan<const T> span() const { return {static_cast<const T*>(memory_.get()), size_}; }
  operator DeviceSpan<T>() & { return span(); }             // NOLINT(*-explicit-constructor)
  operator DeviceSpan<const T>() const& { return span(); }  // NOLINT(*-explicit-constructor)

 private:
  DeviceMemory memory_;
  int64_t size_ = 0;
};

}  // namespace hearth

#endif  // KERNELS_DEVICE_BUFFER_H_
