// What an optimiser does to one parameter, on either device and in either precision.
#pragma once

#include <cmath>
#include <type_traits>

#include <fusde/kernels/backend.hpp>

#include <fusde/kernels/portable.hpp>

namespace fusde {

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
