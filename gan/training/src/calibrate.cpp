#include <fusde/gan/calibrate.hpp>

#include <algorithm>
#include <cmath>

#include <fusde/autodiff/ops.hpp>
#include <fusde/autodiff/optimizers.hpp>
#include <fusde/core/error.hpp>

#include <fusde/gan/running_moments.hpp>

namespace fusde {
namespace {

enum CalibrationStream { kFittingPaths, kCheckPaths };

// The draw, with its shape checked.
Var drawn_functionals(const std::function<Var(Seed, PathRange)>& draw, Seed seed, PathRange paths, Index targets) {
  Var values = draw(seed, paths);
  require(values.shape() == Shape{paths.count, targets}, "[calibrate] the functionals must have shape [", paths.count,
          ", ", targets, "], not ", values.shape());
  return values;
}

std::vector<Fit> check_fits(const std::function<Var(Seed, PathRange)>& draw, const std::vector<Target>& targets,
                            const CalibrationOptions& options) {
  std::vector<RunningMoments> moments(targets.size());
  for (Index first = 0; first < options.check_paths; first += options.paths) {
    const PathRange paths{static_cast<std::uint64_t>(first), options.paths};
    const Array values =
        drawn_functionals(draw, split_seed(options.seed, kCheckPaths), paths, std::ssize(targets)).value().to_array();
    require<NumericalError>(values.all_finite(), "[calibrate] a functional is not finite");
    for (std::size_t i = 0; const double value : values.values<double>()) moments[i++ % targets.size()].add(value);
  }
  std::vector<Fit> fits;
  for (std::size_t i = 0; i < targets.size(); ++i) {
    fits.push_back({moments[i].mean(), moments[i].deviation() / std::sqrt(static_cast<double>(moments[i].count())),
                    std::abs(moments[i].mean() - targets[i].value) <= targets[i].tolerance});
  }
  return fits;
}

}  // namespace

std::vector<Fit> calibrate(const Vars& parameters, const std::function<Var(Seed, PathRange)>& draw,
                           const std::vector<Target>& targets, const CalibrationOptions& options) {
  require(!targets.empty(), "[calibrate] there are no targets");
  require(options.steps >= 1 && options.paths >= 2 && options.check_paths >= 1 && options.rate > 0,
          "[calibrate] the steps, the paths and the rate must be positive, with at least 2 paths");
  std::vector<double> values;
  std::vector<double> gains;
  for (const Target& target : targets) {
    require(std::isfinite(target.value + target.tolerance) && target.tolerance > 0,
            "[calibrate] a target must be finite, with a positive tolerance");
    values.push_back(target.value);
    gains.push_back(1 / target.tolerance);
  }
  Optimizer optimizer(parameters, Adam{.beta2 = 0.99});
  WeightAverage average(parameters);
  const Var wanted = parameters.front().value().holding({std::ssize(targets)}, values);
  const Var gain = wanted.value().holding(wanted.shape(), gains);
  for (Index step = 0; step < options.steps; ++step) {
    const Var functionals = drawn_functionals(draw, split_seed(split_seed(options.seed, kFittingPaths), step),
                                              {0, options.paths}, std::ssize(targets));
    require(functionals.tracked(), "[calibrate] the functionals do not depend on the parameters");
    // Squaring one estimate's error would add its variance, and so reward thin tails; two halves have no such bias.
    const auto error = [&](Index first, Index end) {
      return gain * (mean(slice(functionals, 0, first, end), 0) - wanted);
    };
    optimizer.set_learning_rate(options.rate * (1 - static_cast<double>(step) / static_cast<double>(options.steps)));
    optimizer.minimize(mean(error(0, options.paths / 2) * error(options.paths / 2, options.paths)));
    average.update(std::min(step + 1, 1 + options.steps / 10));
    if (options.on_step) options.on_step(step + 1);
  }
  require<NumericalError>(2 * optimizer.skipped_steps() < options.steps, "[calibrate] most gradients were not finite");
  for (std::size_t i = 0; i < parameters.size(); ++i) assign(parameters[i].value(), average.values()[i].value());
  return check_fits(draw, targets, options);
}

std::vector<Fit> calibrate(Model& model, const std::function<Var(const Var&)>& functionals,
                           const std::vector<Target>& targets, const CalibrationOptions& options,
                           SampleOptions sampling) {
  Vars parameters;
  for (const Var& parameter : model.generator.parameters()) parameters.push_back(Var::leaf(clone(parameter.value())));
  Model fitted = model;
  fitted.generator = model.generator.with_parameters(parameters);
  const auto draw = [&](Seed seed, PathRange paths) {
    sampling.seed = seed;
    return functionals(fitted.sample_on_device(paths, sampling));
  };
  std::vector<Fit> fits = calibrate(parameters, draw, targets, options);
  model.generator = fitted.generator.detached();
  return fits;
}

}  // namespace fusde
