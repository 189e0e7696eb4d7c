#include "cpu/gemm.hpp"

#include "cpu/targets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/gemm.cpp"
#include <hwy/foreach_target.h>

#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace fusde::cpu::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

// Three vectors for each row, and a row of b, fill the 32 registers of AVX-512 and NEON or the 16 of AVX2.
constexpr int kBlockRows = HWY_TARGET <= HWY_AVX3 || HWY_ARCH_ARM_A64 ? 8 : 4;

// Keeps a kRows x kVectors block of c in registers, for each such block in rows [first_row, end_row) of one panel.
template <int kRows, int kVectors, class T>
HWY_NOINLINE void multiply_panel(const Gemm<T>& product, Index first_row, Index end_row, Index column) {
  const hn::ScalableTag<T> tag;
  constexpr auto kLanes = static_cast<Index>(hn::MaxLanes(tag));
  const Gemm<T> p = product;
  for (Index row = first_row; row < end_row; row += kRows) {
    hn::Vec<decltype(tag)> sums[kRows * kVectors];
#pragma GCC unroll 24
    for (int i = 0; i < kRows * kVectors; ++i) sums[i] = hn::Zero(tag);
    const T* a = p.a + row * p.a_row_stride;
    const T* b = p.b + column;
#pragma GCC unroll 2
    for (Index k = 0; k < p.depth; ++k, a += p.a_depth_stride, b += p.b_stride) {
      hn::Vec<decltype(tag)> b_row[kVectors];
#pragma GCC unroll 8
      for (int v = 0; v < kVectors; ++v) b_row[v] = hn::LoadU(tag, b + v * kLanes);
#pragma GCC unroll 8
      for (int r = 0; r < kRows; ++r) {
        const auto factor = hn::Set(tag, a[r * p.a_row_stride]);
#pragma GCC unroll 8
        for (int v = 0; v < kVectors; ++v)
          sums[r * kVectors + v] = hn::MulAdd(factor, b_row[v], sums[r * kVectors + v]);
      }
    }
    T* c = p.c + row * p.c_stride + column;
    if (p.addend != nullptr) {
      const T* addend = p.addend + row * p.addend_stride + column;
#pragma GCC unroll 24
      for (int i = 0; i < kRows * kVectors; ++i) {
        sums[i] = hn::Add(sums[i], hn::LoadU(tag, addend + i / kVectors * p.addend_stride + i % kVectors * kLanes));
      }
    }
#pragma GCC unroll 24
    for (int i = 0; i < kRows * kVectors; ++i) {
      hn::StoreU(sums[i], tag, c + i / kVectors * p.c_stride + i % kVectors * kLanes);
    }
  }
}

// Covers the columns with the widest panels that leave no single vector over.
template <int kRows, int kVectors, int... kNarrower, class T>
HWY_INLINE void multiply_rows(const Gemm<T>& product, Index first_row, Index end_row, Index column = 0) {
  if (first_row == end_row) return;
  constexpr auto kLanes = static_cast<Index>(hn::MaxLanes(hn::ScalableTag<T>()));
  for (Index left = (product.columns - column) / kLanes; left >= kVectors; left -= kVectors) {
    if (kVectors > 2 && left == kVectors + 1) break;
    multiply_panel<kRows, kVectors>(product, first_row, end_row, column);
    column += kVectors * kLanes;
  }
  if constexpr (sizeof...(kNarrower) > 0) multiply_rows<kRows, kNarrower...>(product, first_row, end_row, column);
}

template <class T>
HWY_INLINE void multiply(const Gemm<T>& product) {
  const Index blocks_end = product.rows / kBlockRows * kBlockRows;
  const Index fours_end = product.rows / 4 * 4;
  multiply_rows<kBlockRows, 3, 2, 1>(product, 0, blocks_end);
  multiply_rows<4, 3, 2, 1>(product, blocks_end, fours_end);
  // A lone row needs many vectors in flight to hide the latency of each one's chain of additions.
  multiply_rows<1, 8, 6, 4, 3, 2, 1>(product, fours_end, product.rows);
}

}  // namespace

void gemm_float(const Gemm<float>& product) { multiply(product); }
void gemm_double(const Gemm<double>& product) { multiply(product); }

}  // namespace fusde::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace fusde::cpu {

HWY_EXPORT(gemm_float);
HWY_EXPORT(gemm_double);

void gemm(const Gemm<float>& product) { HWY_DYNAMIC_DISPATCH(gemm_float)(product); }
void gemm(const Gemm<double>& product) { HWY_DYNAMIC_DISPATCH(gemm_double)(product); }

}  // namespace fusde::cpu
#endif
