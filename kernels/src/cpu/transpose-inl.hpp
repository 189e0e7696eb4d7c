// Turns a square of floats round, a vector on each side. Compiled once for each Highway target.
#if defined(FUSDE_CPU_TRANSPOSE_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef FUSDE_CPU_TRANSPOSE_INL
#undef FUSDE_CPU_TRANSPOSE_INL
#else
#define FUSDE_CPU_TRANSPOSE_INL
#endif

#include <array>

#include "cpu/simd-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace fusde::cpu::HWY_NAMESPACE {

/// Calls `write(j, column j)`, where `read(i)` is row i.
template <class Read, class Write>
HWY_INLINE void transpose(const Read& read, const Write& write) {
  std::array<Real, kLanes> square;
#pragma GCC unroll 16
  for (int i = 0; i < kLanes; ++i) square[i] = read(i);
#if HWY_TARGET != HWY_SCALAR
    // Each round rotates the bits of an element's position by one.
#pragma GCC unroll 4
  for (int span = 1; span < kLanes; span *= 2) {
    const std::array<Real, kLanes> before = square;
#pragma GCC unroll 8
    for (int i = 0; i < kLanes / 2; ++i) {
      square[i] = hn::ConcatEven(Floats(), before[2 * i + 1].lanes, before[2 * i].lanes);
      square[kLanes / 2 + i] = hn::ConcatOdd(Floats(), before[2 * i + 1].lanes, before[2 * i].lanes);
    }
  }
#endif
#pragma GCC unroll 16
  for (int j = 0; j < kLanes; ++j) write(j, square[j]);
}

}  // namespace fusde::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
