#pragma once

#include <algorithm>
#include <vector>

#include "cpu/aligned.hpp"
#include "cpu/gemm.hpp"

namespace fusde::cpu {

/// A tile's numbers: a row for each path, features along the vector lanes. In a dual pass a second plane of rows holds
/// the tangents, so one product serves both.
///
/// Cotangents keep their tangent plane first. Then inputs^T x cotangents, summed over both planes, is
/// value^T tangent + tangent^T value: the tangent of a weight gradient, as one product.
struct TileMatrix {
  float* top;     ///< The first feature of the first row in memory.
  float* values;  ///< The first feature of the first row of values.
  Index stride;
  Index plane;  ///< From a value to its tangent.

  float* row(Index index) const { return values + index * stride; }
};

/// Owns the matrices of one tile. They start as zeros.
class TileMemory {
 public:
  TileMemory(Index rows, int planes) : rows_(rows), planes_(planes) {}

  Index rows() const { return rows_; }
  Index stacked_rows() const { return rows_ * planes_; }

  /// `extras` columns lie to the left of the features, and the first of them is 1 in the value plane.
  TileMatrix values(Index features, Index extras = 0) {
    const Index stride = padded(extras) + padded(features);
    float* top = blocks_.emplace_back(aligned_zeros<float>(stacked_rows() * stride)).get() + padded(extras);
    for (Index row = 0; extras > 0 && row < rows_; ++row) top[row * stride - extras] = 1;
    return {top, top, stride, rows_ * stride};
  }

  TileMatrix cotangents(Index features) {
    const TileMatrix matrix = values(features);
    return {matrix.top, matrix.top + (planes_ - 1) * matrix.plane, matrix.stride, -matrix.plane};
  }

 private:
  Index rows_;
  int planes_;
  std::vector<Aligned<float>> blocks_;
};

/// Copies the first `columns` of each row.
inline void copy_rows(Index rows, Index columns, float* to, Index to_stride, const float* from, Index from_stride) {
  for (Index row = 0; row < rows; ++row) std::copy_n(from + row * from_stride, columns, to + row * to_stride);
}

}  // namespace fusde::cpu
