#pragma once

#include <sys/mman.h>

#include <cstddef>
#include <memory>

namespace fusde {

/// Reserves room in a vector or a string. Large ones ask for huge pages, since faults in small ones would take a
/// quarter of the time that a long table takes to read.
template <class Buffer>
void reserve_large(Buffer& buffer, std::size_t count) {
  buffer.reserve(count);
#ifdef MADV_HUGEPAGE
  constexpr std::size_t kHugePage = 2 << 20;
  void* start = buffer.data();
  std::size_t bytes = count * sizeof(*buffer.data());
  if (std::align(kHugePage, kHugePage, start, bytes) != nullptr)
    madvise(start, bytes - bytes % kHugePage, MADV_HUGEPAGE);
#endif
}

}  // namespace fusde
