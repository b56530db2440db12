#ifndef KERNELS_DEVICE_STRICT_FIBER_H_
#define KERNELS_DEVICE_STRICT_FIBER_H_

#include <array>
#include <cstddef>
#include <span>

namespace hearth::strict {

// A function with a stack of its own, which runs only when it is resumed. Destroying it runs none
// of the destructors on that stack.
class Fiber {
 public:
  // `main` must not return.
  explicit Fiber(void (*main)());
  Fiber(const Fiber&) = delete;
  Fiber& operator=(const Fiber&) = delete;
  ~Fiber();

  // Runs the fiber until it calls Suspend.
  void Resume();
  void Suspend();

  std::span<const std::byte> stack() const { return stack_; }

 private:
  using Registers = std::array<void*, 5>;

  static void Start();
  void Switch(Registers& from, Registers& to);
  [[noreturn]] void Jump(Registers& to);

  void (*main_)();
  std::span<std::byte> stack_;
  bool started_ = false;
  Registers inside_ = {};
  Registers outside_ = {};
  const void* outer_stack_ = nullptr;  // For AddressSanitizer.
  size_t outer_stack_bytes_ = 0;
};

}  // namespace hearth::strict

#endif  // KERNELS_DEVICE_STRICT_FIBER_H_
