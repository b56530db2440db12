#include "kernels/device/cpu/heap.h"

#include <malloc.h>
#include <sys/mman.h>

#include <cstdlib>

#include "kernels/device/poison.h"

namespace hearth::cpu {
namespace {

constexpr size_t kAlignment = 64;
constexpr size_t kHugePage = size_t{2} << 20;

// Huge pages cut the faults of a cold job and the TLB misses of every gather. Only those wholly
// inside the buffer are asked for, so the resident size does not grow.
void PreferHugePages(unsigned char* data, size_t bytes) {
  const size_t skip = -reinterpret_cast<uintptr_t>(data) % kHugePage;
  if (bytes < skip + kHugePage) return;
  ::madvise(data + skip, (bytes - skip) / kHugePage * kHugePage, MADV_HUGEPAGE);
}

}  // namespace

void KeepFreedMemory() {
  ::mallopt(M_ARENA_MAX, 1);
  ::mallopt(M_MMAP_MAX, 0);
  ::mallopt(M_TRIM_THRESHOLD, -1);
}

void TrimHeap() { ::malloc_trim(0); }

// aligned_alloc would leave a small free block on each side of a buffer. Small objects then settle
// there and keep the large blocks from joining. So this pads, and notes the padding in the byte
// before the data.
void* AllocateAligned(int64_t bytes) {
  auto* block = static_cast<unsigned char*>(std::malloc(bytes + kAlignment));
  if (block == nullptr) return nullptr;
  const size_t padding = kAlignment - reinterpret_cast<uintptr_t>(block) % kAlignment;
  unsigned char* data = block + padding;
  data[-1] = static_cast<unsigned char>(padding);
  Poison(block, padding);
  Poison(data + bytes, kAlignment - padding);
  PreferHugePages(data, bytes);
  return data;
}

void FreeAligned(void* data) {
  auto* bytes = static_cast<unsigned char*>(data);
  Unpoison(bytes - 1, 1);
  std::free(bytes - bytes[-1]);
}

}  // namespace hearth::cpu
