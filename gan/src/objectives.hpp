// What the generator minimises after the warm start.
#pragma once

#include <memory>
#include <vector>

#include <fusde/autodiff/optimizers.hpp>
#include <fusde/gan/batches.hpp>
#include <fusde/gan/model.hpp>
#include <fusde/gan/settings.hpp>

namespace fusde {

class Objective {
 public:
  Objective() = default;
  Objective(const Objective&) = delete;
  Objective& operator=(const Objective&) = delete;
  virtual ~Objective() = default;

  /// Runs before generator update number `step`, counted from the warm start's end. The model is detached.
  virtual void prepare(const Model& /*model*/, Seed /*seed*/, Index /*step*/, double /*rate_factor*/) {}
  /// `fake` has been through the batch's observation pattern.
  virtual Var loss(const Batch& batch, const Var& fake) const = 0;
  /// The distance from the real paths, as this objective sees it.
  virtual double distance(const Batch& batch, const Var& fake) const = 0;

  /// Every tensor that `prepare` changes.
  virtual std::vector<Tensor> state() const { return {}; }
  virtual Index skipped_updates() const { return 0; }
};

std::unique_ptr<Objective> make_objective(const TrainSettings& settings, const BatchSource& source,
                                          const Generator& generator, Seed seed);

Optimizer make_optimizer(OptimizerKind kind, Vars parameters, const TrainSettings& settings);
Architecture architecture_for(const TrainSettings& settings, const Dataset& data);

}  // namespace fusde
