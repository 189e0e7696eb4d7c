#pragma once

#include <fusde/core/array.hpp>

#include <fusde/kernels/portable.hpp>

namespace fusde::cpu {

/// Rows are padded to the widest vector, so that one layout serves every instruction set.
inline constexpr Index kPadding = 16;
constexpr Index padded(Index count) { return ceil_div(count, kPadding) * kPadding; }

/// A general product is summed in blocks of this depth, which stay in the cache.
inline constexpr Index kDepthBlock = 256;

/// `c = a b + addend`. Elements of `a` are broadcast, so it takes any two strides; `columns` is padded. Each
/// element is summed in an order that the depth fixes, whatever the other sizes are.
template <class T>
struct Gemm {
  Index rows;
  Index columns;
  Index depth;
  const T* a;
  Index a_row_stride;
  Index a_depth_stride;
  const T* b;
  Index b_stride;
  T* c;
  Index c_stride;
  const T* addend = nullptr;  ///< Null for zero. It may be `c`.
  Index addend_stride = 0;
};

void gemm(const Gemm<float>& product);
void gemm(const Gemm<double>& product);

}  // namespace fusde::cpu
