#include <algorithm>

#include "cpu/aligned.hpp"
#include "cpu/cpu_backend.hpp"
#include "cpu/gemm.hpp"

namespace fusde::cpu {
namespace {

constexpr Index kTaskRows = 64;

constexpr Index kMaxDepthParts = 16;

template <class T>
struct Operands {
  Product product;
  ProductSizes sizes;
  const T* a;
  const T* b;

  // Adds a block of rows times a block of depth into `c`, whose rows are padded.
  void multiply(Index first_row, Index rows, Index first_depth, Index depth, T* c, T* scratch) const {
    const Index width = padded(sizes.columns);
    const T* b_block = b + first_depth * sizes.columns;
    if (needs_packing()) {
      for (Index k = 0; k < depth; ++k) {
        T* row = scratch + k * width;
        if (product.transpose_b) {
          for (Index column = 0; column < sizes.columns; ++column)
            row[column] = b[column * sizes.depth + first_depth + k];
        } else {
          std::copy_n(b_block + k * sizes.columns, sizes.columns, row);
        }
      }
      b_block = scratch;
    }
    const Index row_stride = product.transpose_a ? 1 : sizes.depth;
    const Index depth_stride = product.transpose_a ? sizes.rows : 1;
    gemm(Gemm<T>{rows, width, depth, a + first_row * row_stride + first_depth * depth_stride, row_stride, depth_stride,
                 b_block, width, c, width, c, width});
  }

  bool needs_packing() const { return product.transpose_b || sizes.columns % kPadding != 0; }

  // Writes rows [first_row, end_row) of the product over [first_depth, end_depth).
  void run(Index first_row, Index end_row, Index first_depth, Index end_depth, T* out) const {
    const Index width = padded(sizes.columns);
    const Index rows = end_row - first_row;
    const Aligned<T> sums = aligned_zeros<T>(rows * width);
    // One block has the order of a program's dense layer.
    const Index block = product.fixed_order ? sizes.depth : std::min(kDepthBlock, sizes.depth);
    const Aligned<T> scratch = aligned_zeros<T>(needs_packing() ? block * width : 0);
    for (Index k = first_depth; k < end_depth; k += block) {
      multiply(first_row, rows, k, std::min(block, end_depth - k), sums.get(), scratch.get());
    }
    for (Index row = 0; row < rows; ++row)
      std::copy_n(&sums[row * width], sizes.columns, out + (first_row + row) * sizes.columns);
  }
};

}  // namespace

void CpuBackend::matmul(Product product, ProductSizes sizes, const Tensor& out, const Tensor& a, const Tensor& b) {
  with_type(out.dtype(), [&]<class T>(T) {
    const Operands<T> operands{product, sizes, a.data<T>(), b.data<T>()};
    // A weight gradient has few rows and a long sum, so its tasks divide the sum.
    const Index parts = std::min(kMaxDepthParts, sizes.depth / (4 * kDepthBlock));
    if (parts > 1 && !product.fixed_order && sizes.rows <= 4 * kTaskRows) {
      const Tensor partial = out.empty_like({parts, out.count()});
      threads_.parallel_for(parts, [&](Index part) {
        operands.run(0, sizes.rows, sizes.depth * part / parts, sizes.depth * (part + 1) / parts,
                     partial.data<T>() + part * out.count());
      });
      return sum({1, parts, out.count()}, out, partial);
    }
    const Index work_per_block = kTaskRows * padded(sizes.columns) * (sizes.depth + kPadding) / (8 * kPadding);
    for_ranges(ceil_div(sizes.rows, kTaskRows), work_per_block, [&](Index first, Index end) {
      operands.run(first * kTaskRows, std::min(sizes.rows, end * kTaskRows), 0, sizes.depth, out.data<T>());
    });
  });
}

}  // namespace fusde::cpu
