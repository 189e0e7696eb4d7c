#pragma once

#include <map>
#include <string>

#include <fusde/autodiff/mlp_layout.hpp>
#include <fusde/autodiff/tape.hpp>
#include <fusde/core/philox.hpp>

namespace fusde {

/// A multilayer perceptron whose parameters are one flat vector. Copies share that vector.
class Mlp {
 public:
  Mlp() = default;
  Mlp(MlpLayout layout, Var parameters);

  /// Trainable, with each layer uniform on +-1/sqrt(inputs), as in PyTorch.
  static Mlp random(const MlpLayout& layout, Seed seed, const DevicePtr& device, DType dtype = DType::kFloat32);
  /// Trainable, from the arrays `NAME.K.weight`, [outputs, inputs], and `NAME.K.bias`, for layers K = 0, 1, ...
  static Mlp from_arrays(const std::map<std::string, Array>& arrays, const std::string& name, Activation activation,
                         bool final_tanh, const DevicePtr& device, DType dtype = DType::kFloat32);
  std::map<std::string, Array> to_arrays(const std::string& name) const;

  const MlpLayout& layout() const { return layout_; }
  const Var& parameters() const { return parameters_; }
  Mlp with_parameters(Var parameters) const { return {layout_, std::move(parameters)}; }

  /// Holds each layer's weights within +-1/outputs, in place. With LipSwish, that bounds the Lipschitz constant.
  void clip_weights() const;
  /// Zeroes the first layer's weights for this many inputs, in place.
  void ignore_last_inputs(Index count) const;

  /// Maps the last axis. With `fixed_order`, a row's bits do not depend on the other rows.
  Var operator()(const Var& inputs, bool fixed_order = false) const;

 private:
  MlpLayout layout_;
  Var parameters_;
  Vars weights_;
  Vars biases_;
};

}  // namespace fusde
