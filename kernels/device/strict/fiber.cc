// ucontext only starts a fiber. swapcontext makes a system call for the signal mask, which would
// cost more than all the checking, so later switches use the compiler's own setjmp.

#include "kernels/device/strict/fiber.h"

#include <sys/mman.h>
#include <ucontext.h>

#include <cstdio>
#include <cstdlib>

#include "kernels/device/poison.h"

namespace hearth::strict {
namespace {

constexpr size_t kGuardBytes = size_t{64} << 10;
// An odd number of pages, so that the tops of the stacks spread over the cache.
constexpr size_t kStackBytes = size_t{260} << 10;

thread_local Fiber* starting = nullptr;

#ifdef __SANITIZE_ADDRESS__
void Leave(void** state, const void* stack, size_t bytes) {
  __sanitizer_start_switch_fiber(state, stack, bytes);
}
void Arrive(void* state, const void** stack, size_t* bytes) {
  __sanitizer_finish_switch_fiber(state, stack, bytes);
}
#else
void Leave(void** /*state*/, const void* /*stack*/, size_t /*bytes*/) {}
void Arrive(void* /*state*/, const void** /*stack*/, size_t* /*bytes*/) {}
#endif

}  // namespace

Fiber::Fiber(void (*main)()) : main_(main) {
  void* memory = ::mmap(nullptr, kGuardBytes + kStackBytes, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK, -1, 0);
  if (memory == MAP_FAILED) {
    std::perror("strict: no memory for a thread's stack");
    std::abort();
  }
  ::mprotect(memory, kGuardBytes, PROT_NONE);
  stack_ = {static_cast<std::byte*>(memory) + kGuardBytes, kStackBytes};
}

Fiber::~Fiber() {
  Unpoison(stack_.data(), stack_.size());
  ::munmap(stack_.data() - kGuardBytes, kGuardBytes + kStackBytes);
}

void Fiber::Resume() {
  void* state = nullptr;
  Leave(&state, stack_.data(), stack_.size());
  Switch(outside_, inside_);
  Arrive(state, nullptr, nullptr);
}

void Fiber::Suspend() {
  void* state = nullptr;
  Leave(&state, outer_stack_, outer_stack_bytes_);
  Switch(inside_, outside_);
  Arrive(state, &outer_stack_, &outer_stack_bytes_);
}

void Fiber::Start() {
  Fiber& self = *starting;
  Arrive(nullptr, &self.outer_stack_, &self.outer_stack_bytes_);
  self.main_();
}

// Instrumented, these two would make AddressSanitizer forget the frames that they leave.
__attribute__((noinline, no_sanitize_address)) void Fiber::Switch(Registers& from, Registers& to) {
  if (__builtin_setjmp(from.data()) == 0) Jump(to);
}

__attribute__((noinline, no_sanitize_address)) void Fiber::Jump(Registers& to) {
  if (started_) __builtin_longjmp(to.data(), 1);
  started_ = true;
  starting = this;
  ucontext_t context;
  ::getcontext(&context);
  context.uc_stack = {.ss_sp = stack_.data(), .ss_flags = 0, .ss_size = stack_.size()};
  context.uc_link = nullptr;
  ::makecontext(&context, &Start, 0);
  ::setcontext(&context);
  std::abort();
}

}  // namespace hearth::strict
