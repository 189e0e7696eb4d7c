// What the generator minimises after the warm start.
#pragma once

#include <functional>
#include <memory>
#include <vector>

#include <fusde/autodiff/optimizers.hpp>
#include <fusde/gan/batches.hpp>
#include <fusde/gan/losses.hpp>
#include <fusde/gan/model.hpp>

namespace fusde {

/// Derive from this, and give a Trainer an ObjectiveMaker, to train with a loss of your own. Paths are in the networks'
/// units.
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

/// The training paths outlive the objective. The generator is there for its times and its device.
using ObjectiveMaker =
    std::function<std::unique_ptr<Objective>(const BatchSource& training, const Generator& generator, Seed seed)>;

struct CriticSettings {
  Architecture sizes;
  double control_scale;
  Index batch;
  Index steps;        ///< For each of the generator's.
  double head_start;  ///< Epochs before the generator's first.
  Lipschitz lipschitz;
  double penalty_weight;
  double rate;
  std::function<Optimizer(Vars)> optimizer;
};

ObjectiveMaker adversary(CriticSettings settings);
ObjectiveMaker signature_mmd_objective(int depth);
/// The observation noise shrinks over `steps` updates.
ObjectiveMaker elbo(const Architecture& sizes, double control_scale, double steps);

/// Paths with the batch's conditions and its pattern of gaps.
inline Var generate_like(const Model& model, const Batch& batch, Seed seed) {
  return batch.pattern(model.generate(seed, {0, batch.size()}, batch.condition));
}

}  // namespace fusde
