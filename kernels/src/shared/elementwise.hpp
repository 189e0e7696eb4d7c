// What the tensor ops do to one element, on either device and in either precision.
#pragma once

#include <cmath>
#include <type_traits>

#include <fusde/kernels/backend.hpp>

#include <fusde/kernels/portable.hpp>

namespace fusde {

template <class T>
FUSDE_PORTABLE T map_element(MapOp op, T a, T b, T alpha, T beta) {
  switch (op) {
    case MapOp::kFill: return alpha;
    case MapOp::kAffine: return alpha * a + beta;
    case MapOp::kCombine: return alpha * a + beta * b;
    case MapOp::kMultiply: return a * b;
    case MapOp::kDivide: return a / b;
    case MapOp::kTanh: return std::tanh(a);
    case MapOp::kSigmoid: return 1 / (1 + std::exp(-a));
    case MapOp::kSoftplus: return (a < 0 ? 0 : a) + std::log1p(std::exp(-std::abs(a)));
    case MapOp::kRelu: return a < 0 ? 0 : a;
    case MapOp::kStep: return a > 0 ? 1 : 0;
    case MapOp::kAbs: return std::abs(a);
    case MapOp::kSign: return a < 0 ? -1 : a > 0 ? 1 : 0;
    case MapOp::kClamp: return a < alpha ? alpha : a > beta ? beta : a;
    case MapOp::kExp: return std::exp(a);
    case MapOp::kLog: return std::log(a);
    case MapOp::kSqrt: return std::sqrt(a);
    case MapOp::kReciprocalOrZero: return a == 0 ? 0 : 1 / a;
    case MapOp::kIsFinite: return std::isfinite(a) ? 1 : 0;
  }
  return 0;
}

template <class T>
class DescentRule {
 public:
  FUSDE_PORTABLE DescentRule(const Descent& descent, double steps)
      : adadelta_(descent.kind == DescentKind::kAdadelta),
        weight_decay_(static_cast<T>(descent.weight_decay)),
        momentum_rate_(static_cast<T>(1 - descent.momentum_decay)),
        square_rate_(static_cast<T>(1 - descent.square_decay)),
        epsilon_(static_cast<T>(descent.epsilon)),
        step_size_(static_cast<T>(descent.learning_rate / correction(descent, descent.momentum_decay, steps))),
        square_gain_(static_cast<T>(1 / correction(descent, descent.square_decay, steps))) {}

  FUSDE_PORTABLE void operator()(T gradient, T& momentum, T& square, T& parameter) const {
    gradient += weight_decay_ * parameter;
    square += square_rate_ * (gradient * gradient - square);
    if (adadelta_) {
      const T change = std::sqrt((momentum + epsilon_) / (square + epsilon_)) * gradient;
      momentum += square_rate_ * (change * change - momentum);
      parameter -= step_size_ * change;
      return;
    }
    momentum += momentum_rate_ * (gradient - momentum);
    parameter -= step_size_ * momentum / (std::sqrt(square_gain_ * square) + epsilon_);
  }

 private:
  FUSDE_PORTABLE static double correction(const Descent& descent, double decay, double steps) {
    return descent.kind == DescentKind::kAdam ? 1 - std::pow(decay, steps) : 1;
  }

  bool adadelta_;
  T weight_decay_;
  T momentum_rate_;
  T square_rate_;
  T epsilon_;
  T step_size_;
  T square_gain_;
};

}  // namespace fusde
