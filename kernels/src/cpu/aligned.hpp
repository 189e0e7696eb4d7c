#pragma once

#include <algorithm>
#include <memory>
#include <new>

#include <fusde/core/array.hpp>

namespace fusde::cpu {

inline constexpr std::align_val_t kCacheLine{64};

struct AlignedDelete {
  void operator()(void* block) const { ::operator delete(block, kCacheLine); }
};

template <class T>
using Aligned = std::unique_ptr<T[], AlignedDelete>;

template <class T>
Aligned<T> aligned_zeros(Index count) {
  Aligned<T> block(static_cast<T*>(::operator new(count * sizeof(T), kCacheLine)));
  std::fill_n(block.get(), count, T{0});
  return block;
}

}  // namespace fusde::cpu
