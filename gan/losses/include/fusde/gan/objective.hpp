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
  virtual Var loss(const Model& model, const Batch& batch, Seed seed) const = 0;
  /// The distance from the real paths, as this objective sees it. `fake` is `generate_like` the batch.
  virtual double distance(const Model& model, const Batch& batch, const Var& fake) const = 0;

  /// Its own, which descend `loss` together with the generator's.
  virtual Vars parameters() const { return {}; }
  /// Every tensor that `prepare` changes.
  virtual std::vector<Tensor> state() const { return {}; }
  virtual Index skipped_updates() const { return 0; }
  /// Its own fields, if it solves any.
  virtual const NeuralFields* fields() const { return nullptr; }
};

std::unique_ptr<Objective> make_objective(const TrainSettings& settings, const BatchSource& source,
                                          const Generator& generator, Seed seed);

std::unique_ptr<Objective> make_elbo(const TrainSettings& settings, const BatchSource& source,
                                     const Generator& generator, Seed seed);

/// Paths with the batch's conditions and its pattern of gaps.
inline Var generate_like(const Model& model, const Batch& batch, Seed seed) {
  return batch.pattern(model.generate(seed, {0, batch.size()}, batch.condition));
}

Optimizer make_optimizer(OptimizerKind kind, Vars parameters, const TrainSettings& settings);
Architecture architecture_for(const TrainSettings& settings, const Dataset& data);

}  // namespace fusde
