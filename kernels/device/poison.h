#ifndef KERNELS_DEVICE_POISON_H_
#define KERNELS_DEVICE_POISON_H_

// Tells AddressSanitizer about bytes that are mapped but belong to no buffer. In other builds these
// do nothing.

#include <cstddef>

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#endif

namespace hearth {

#ifdef __SANITIZE_ADDRESS__
inline void Poison(const void* data, size_t bytes) { __asan_poison_memory_region(data, bytes); }
inline void Unpoison(const void* data, size_t bytes) { __asan_unpoison_memory_region(data, bytes); }
#else
inline void Poison(const void* /*data*/, size_t /*bytes*/) {}
inline void Unpoison(const void* /*data*/, size_t /*bytes*/) {}
#endif

}  // namespace hearth

#endif  // KERNELS_DEVICE_POISON_H_
