// Kernel files are compiled with -fsanitize=thread, which calls a function before each access, and
// are linked with these functions in place of ThreadSanitizer's.

#include <cstddef>
#include <cstdint>

#include "kernels/device/strict/grid.h"

using hearth::strict::Access;
using hearth::strict::Observe;

// NOLINTBEGIN: the compiler and the linker choose these names and signatures.
extern "C" {

void __tsan_init() {}
void __tsan_vptr_update(void**, void*) {}

void __tsan_read_range(void* address, size_t bytes) {
  Observe(address, bytes, Access::kRead, __builtin_return_address(0));
}
void __tsan_write_range(void* address, size_t bytes) {
  Observe(address, bytes, Access::kWrite, __builtin_return_address(0));
}

#define HEARTH_ACCESS_HOOKS(bytes)                                        \
  void __tsan_read##bytes(void* address) {                                \
    Observe(address, bytes, Access::kRead, __builtin_return_address(0));  \
  }                                                                       \
  void __tsan_write##bytes(void* address) {                               \
    Observe(address, bytes, Access::kWrite, __builtin_return_address(0)); \
  }
HEARTH_ACCESS_HOOKS(1)
HEARTH_ACCESS_HOOKS(2)
HEARTH_ACCESS_HOOKS(4)
HEARTH_ACCESS_HOOKS(8)
HEARTH_ACCESS_HOOKS(16)

// The compiler leaves these three to ThreadSanitizer's library, so the linker wraps them.
void* __real_memcpy(void* to, const void* from, size_t bytes);
void* __real_memmove(void* to, const void* from, size_t bytes);
void* __real_memset(void* to, int value, size_t bytes);

void* __wrap_memcpy(void* to, const void* from, size_t bytes) {
  Observe(from, bytes, Access::kRead, __builtin_return_address(0));
  Observe(to, bytes, Access::kWrite, __builtin_return_address(0));
  return __real_memcpy(to, from, bytes);
}
void* __wrap_memmove(void* to, const void* from, size_t bytes) {
  Observe(from, bytes, Access::kRead, __builtin_return_address(0));
  Observe(to, bytes, Access::kWrite, __builtin_return_address(0));
  return __real_memmove(to, from, bytes);
}
void* __wrap_memset(void* to, int value, size_t bytes) {
  Observe(to, bytes, Access::kWrite, __builtin_return_address(0));
  return __real_memset(to, value, bytes);
}

// The host code in a kernel file has its atomics replaced by calls too.
#define HEARTH_ATOMIC_UPDATE(bits, name, builtin)                                              \
  uint##bits##_t __tsan_atomic##bits##_##name(uint##bits##_t* at, uint##bits##_t value, int) { \
    return builtin(at, value, __ATOMIC_SEQ_CST);                                               \
  }
#define HEARTH_ATOMIC_COMPARE(bits, name)                                            \
  bool __tsan_atomic##bits##_##name(uint##bits##_t* at, uint##bits##_t* expected,    \
                                    uint##bits##_t value, int, int) {                \
    return __atomic_compare_exchange_n(at, expected, value, false, __ATOMIC_SEQ_CST, \
                                       __ATOMIC_SEQ_CST);                            \
  }
#define HEARTH_ATOMIC_HOOKS(bits)                                                   \
  uint##bits##_t __tsan_atomic##bits##_load(const uint##bits##_t* at, int) {        \
    return __atomic_load_n(at, __ATOMIC_SEQ_CST);                                   \
  }                                                                                 \
  void __tsan_atomic##bits##_store(uint##bits##_t* at, uint##bits##_t value, int) { \
    __atomic_store_n(at, value, __ATOMIC_SEQ_CST);                                  \
  }                                                                                 \
  HEARTH_ATOMIC_UPDATE(bits, exchange, __atomic_exchange_n)                         \
  HEARTH_ATOMIC_UPDATE(bits, fetch_add, __atomic_fetch_add)                         \
  HEARTH_ATOMIC_UPDATE(bits, fetch_sub, __atomic_fetch_sub)                         \
  HEARTH_ATOMIC_UPDATE(bits, fetch_or, __atomic_fetch_or)                           \
  HEARTH_ATOMIC_UPDATE(bits, fetch_and, __atomic_fetch_and)                         \
  HEARTH_ATOMIC_COMPARE(bits, compare_exchange_strong)                              \
  HEARTH_ATOMIC_COMPARE(bits, compare_exchange_weak)
HEARTH_ATOMIC_HOOKS(8)
HEARTH_ATOMIC_HOOKS(32)
HEARTH_ATOMIC_HOOKS(64)

}  // extern "C"
// NOLINTEND
