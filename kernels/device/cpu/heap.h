#ifndef KERNELS_DEVICE_CPU_HEAP_H_
#define KERNELS_DEVICE_CPU_HEAP_H_

// The CPU's memory pool is the C library's heap, which splits and joins free blocks, so memory that
// one buffer frees serves buffers of other sizes, and the host's own arrays, with no page faults.

#include <cstdint>

namespace hearth::cpu {

// Makes the whole process keep the memory that it frees, in one heap for all threads.
void KeepFreedMemory();

// Gives free memory back to the system.
void TrimHeap();

// Aligned to 64 bytes. Null if the system has no more.
void* AllocateAligned(int64_t bytes);
void FreeAligned(void* data);

}  // namespace hearth::cpu

#endif  // KERNELS_DEVICE_CPU_HEAP_H_
