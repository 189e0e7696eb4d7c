#pragma once

#include <vector>

#include <fusde/autodiff/tape.hpp>
#include <fusde/kernels/backend.hpp>

namespace fusde {

struct Adam {
  double learning_rate = 1e-3;
  double beta1 = 0.9;
  double beta2 = 0.999;
  double epsilon = 1e-8;
  double weight_decay = 0;
};

struct RmsProp {
  double learning_rate = 1e-2;
  double decay = 0.99;
  double epsilon = 1e-8;
  double weight_decay = 0;
};

struct Adadelta {
  double learning_rate = 1;
  double decay = 0.9;
  double epsilon = 1e-6;
  double weight_decay = 0;
};

/// Updates parameters in place, by PyTorch's formulas. A step never waits for the device.
class Optimizer {
 public:
  Optimizer(Vars parameters, const Adam& adam);
  Optimizer(Vars parameters, const RmsProp& rms_prop);
  Optimizer(Vars parameters, const Adadelta& adadelta);

  const Vars& parameters() const { return parameters_; }
  void set_learning_rate(double learning_rate) { descent_.learning_rate = learning_rate; }

  /// Takes one gradient for each parameter. If any of them is not finite, nothing changes and the step is counted as
  /// skipped.
  void step(const Vars& gradients);
  void minimize(const Var& loss) { step(grad(loss, parameters_)); }
  /// Waits for the device.
  Index skipped_steps() const;

  /// Everything that a step changes, the parameters included. Overwriting these restores an earlier moment.
  std::vector<Tensor> state() const;

 private:
  Optimizer(Vars parameters, Descent descent);

  Vars parameters_;
  Descent descent_;
  std::vector<Tensor> momenta_;
  std::vector<Tensor> squares_;
  Tensor steps_;
  Tensor skipped_;
};

/// A running average of parameters.
class WeightAverage {
 public:
  /// Starts as a copy of the parameters.
  explicit WeightAverage(Vars parameters);

  /// Takes in the parameters as the last of `span` values. Passing 1, 2, 3, ... gives the plain mean, and a constant
  /// span an exponential average.
  void update(Index span);
  /// Constants, which each update overwrites.
  const Vars& values() const { return values_; }

 private:
  Vars parameters_;
  Vars values_;
};

}  // namespace fusde
