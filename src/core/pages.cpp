#include "core/pages.h"

#include <sys/mman.h>

#include "core/memory.h"

namespace lamina {

Pages::Pages(size_t bytes) {
  constexpr size_t kHugePage = size_t{2} << 20;
  const bool huge = bytes >= kHugePage / 2;
  size_t size = huge ? bytes + 2 * kHugePage : bytes + 1;
  if (!has_memory_for(bytes)) fail_for_memory("this", bytes);
  void* start = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (start == MAP_FAILED) fail_for_memory("this", size);
  mapping_.reset(start, [size](void* mapping) { munmap(mapping, size); });
  if (huge) {
    std::align(kHugePage, bytes, start, size);
    madvise(start, size, MADV_HUGEPAGE);
  }
  data_ = static_cast<std::byte*>(start);
}

}  // namespace lamina
