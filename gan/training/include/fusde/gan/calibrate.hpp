// Training without data: the expectations of some functionals of the paths are made to hit given targets.
#pragma once

#include <functional>
#include <vector>

#include <fusde/gan/model.hpp>

namespace fusde {

struct Target {
  double value;
  double tolerance;  ///< The error that would be acceptable. It weighs the targets against each other.
};

struct CalibrationOptions {
  Seed seed = 0;
  Index steps = 1500;
  Index paths = 2048;  ///< In each step.
  double rate = 1e-2;  ///< Adam's, which falls linearly to zero.
  Index check_paths = Index{1} << 19;
  /// Called after each step with the number done. It may throw, to stop.
  std::function<void(Index)> on_step;
};

/// One target's expectation afterwards, estimated from fresh paths.
struct Fit {
  double value;
  double standard_error;
  bool within_tolerance;
};

/// Overwrites `parameters`. `draw` gives the functionals of some paths, [paths, targets], by any differentiable means:
/// a closed form, networks, or a mixture.
std::vector<Fit> calibrate(const Vars& parameters, const std::function<Var(Seed, PathRange)>& draw,
                           const std::vector<Target>& targets, const CalibrationOptions& options = {});

/// Gives the model a generator of its own, fitted from its present one. `functionals` maps paths in the data's units,
/// [paths, points, channels], to [paths, targets]. `sampling` is used with a new seed each time.
std::vector<Fit> calibrate(Model& model, const std::function<Var(const Var&)>& functionals,
                           const std::vector<Target>& targets, const CalibrationOptions& options = {},
                           SampleOptions sampling = {});

}  // namespace fusde
