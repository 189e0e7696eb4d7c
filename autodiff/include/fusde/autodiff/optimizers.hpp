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
};

struct RmsProp {
  double learning_rate = 1e-2;
  double decay = 0.99;
  double epsilon = 1e-8;
};

/// Updates parameters in place, by PyTorch's formulas. A step never waits for the device.
class Optimizer {
 public:
  Optimizer(Vars parameters, const Adam& adam);
  Optimizer(Vars parameters, const RmsProp& rms_prop);

  const Vars& parameters() const { return parameters_; }
  void set_learning_rate(double learning_rate) { descent_.learning_rate = learning_rate; }

  /// Takes one gradient for each parameter. If any of them is not finite, nothing changes and the step is counted as
  /// skipped.
  void step(const Vars& gradients);
  void minimize(const Var& loss) { step(grad(loss, parameters_)); }
  /// Waits for the device.
  Index skipped_steps() const;

 private:
  Optimizer(Vars parameters, Descent descent);

  Vars parameters_;
  Descent descent_;
  std::vector<Tensor> momenta_;
  std::vector<Tensor> squares_;
  Var steps_;
  Var skipped_;
};

/// A running average of parameters: unweighted at first, then exponential once it spans `horizon` updates.
class WeightAverage {
 public:
  /// The default horizon keeps it unweighted.
  explicit WeightAverage(Vars parameters, Index horizon = Index{1} << 62);

  void update();
  /// Constants that later updates leave alone. Before the first update, the parameters as they were at the start.
  const Vars& values() const { return values_; }

 private:
  Vars parameters_;
  Vars values_;
  Index horizon_;
  Index updates_ = 0;
};

}  // namespace fusde
