#pragma once

#include <vector>

#include "cpu/aligned.hpp"
#include "cpu/gemm.hpp"
#include "shared/solve_support.hpp"

namespace fusde::cpu {

/// A [depth, columns] matrix whose rows meet the inputs [1, time, condition, features]: the leading 1 makes the bias,
/// and its gradient, part of the product. Its columns are one or more heads side by side, and then padding.
struct Dense {
  DenseSource source;
  int first_channel;
  int heads;
  Index offset;
  Index transposed_offset;  ///< Of the [columns, padded features] matrix that the backward pass multiplies by.

  Index extras() const { return 1 + source.inputs() - source.features; }
  Index depth() const { return 1 + source.inputs(); }
  Index outputs() const { return Index{heads} * source.outputs; }
  Index columns() const { return padded(outputs()); }
};

/// An MLP's parameters, rearranged for the tile solver.
class PackedNetwork {
 public:
  static PackedNetwork field(const FusedNetwork& network, Index state, bool for_backward);
  static PackedNetwork readout(const FusedNetwork& network);

  const std::vector<Dense>& hidden() const { return hidden_; }
  /// The last layer, in groups of heads small enough to stay in the first-level cache.
  const std::vector<Dense>& last() const { return last_; }
  Activation activation() const { return activation_; }
  bool final_tanh() const { return final_tanh_; }

  const float* weights(const Dense& dense) const { return weights_.get() + dense.offset; }
  const float* transposed(const Dense& dense) const { return transposed_.get() + dense.transposed_offset; }
  /// The floats in all the [depth, columns] matrices, and so in a packed gradient.
  Index size() const { return size_; }
  void unpack(const float* packed, float* flat) const;

 private:
  explicit PackedNetwork(const MlpLayout& layout) : activation_(layout.activation), final_tanh_(layout.final_tanh) {}

  Dense place(const DenseSource& source, int first_channel, int heads);
  void pack(const float* flat, bool for_backward);
  template <class Visit>
  void for_each_column(const Visit& visit) const;

  Activation activation_;
  bool final_tanh_;
  std::vector<Dense> hidden_;
  std::vector<Dense> last_;
  Index size_ = 0;
  Index transposed_size_ = 0;
  Aligned<float> weights_;
  Aligned<float> transposed_;
};

}  // namespace fusde::cpu
