#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <vector>

#include <fusde/core/tensor.hpp>

namespace fusde {

struct TapeNode;

/// A tensor and, if it is tracked, how it was computed. There is no global tape: an op is recorded exactly when one of
/// its inputs is tracked, and a record lives as long as some result of it does.
class Var {
 public:
  Var() = default;
  /// A constant.
  Var(Tensor value) : value_(std::move(value)) {}
  /// A tracked variable with no history, such as a parameter.
  static Var leaf(Tensor value);

  bool defined() const { return value_.defined(); }
  bool tracked() const { return node_ != nullptr; }
  const Tensor& value() const { return value_; }
  const Shape& shape() const { return value_.shape(); }
  /// The same numbers, as a constant.
  Var detached() const { return value_; }
  /// Whether both have the same numbers in memory, and the same place on the tape.
  bool is(const Var& other) const;

 private:
  friend struct TapeNode;

  Tensor value_;
  std::shared_ptr<TapeNode> node_;
  int output_ = 0;
};

using Vars = std::vector<Var>;

inline Vars detached(Vars vars) {
  for (Var& var : vars) var = var.detached();
  return vars;
}

/// What a derivative rule is given. Inputs and outputs are tracked only if the gradient is to be differentiable.
struct RuleContext {
  Vars inputs;
  Vars outputs;
  Vars cotangents;           ///< Of the outputs; undefined for zero.
  std::vector<bool> needed;  ///< Which inputs' cotangents anything depends on.
};

/// Returns the inputs' cotangents, undefined for zero. It builds them from tape ops, so they can be differentiated in
/// turn. It should capture no tracked Var.
using Rule = std::function<Vars(const RuleContext&)>;

/// Records an op whose outputs have been computed. Inputs and outputs may be undefined.
Vars record(Vars inputs, const std::vector<Tensor>& outputs, Rule rule);
Var record(Vars inputs, Tensor output, Rule rule);

enum class Gradient { kConstant, kDifferentiable };

/// The vector-Jacobian product of `outputs` and `cotangents` with respect to each of `inputs`. It is zero for an input
/// that no output depends on. Outputs with an undefined cotangent are skipped.
Vars vjp(const Vars& outputs, const Vars& cotangents, const Vars& inputs, Gradient kind = Gradient::kConstant);

/// The same, but with the inputs taken as independent even where one was computed from another.
Vars partial_vjp(const Vars& outputs, const Vars& cotangents, const Vars& inputs, Gradient kind = Gradient::kConstant);

/// The outputs' derivatives along `tangents` of independent `inputs`. An undefined tangent is zero.
Vars jvp(const Vars& outputs, const Vars& inputs, const Vars& tangents, Gradient kind = Gradient::kConstant);

/// A moment in the order in which ops are recorded.
class TapeMark {
 public:
  TapeMark();

  /// `Var::leaf` for a traced tensor, but through which a program's derivatives pass.
  static Var source(Tensor value);

  /// Adds to `found` the tracked variables from before this moment that `outputs` have since been computed from.
  void collect_inputs(const Vars& outputs, Vars& found) const;

 private:
  std::uint64_t number_;
};

/// The gradient of a one-element `output`.
Vars grad(const Var& output, const Vars& inputs, Gradient kind = Gradient::kConstant);

}  // namespace fusde
