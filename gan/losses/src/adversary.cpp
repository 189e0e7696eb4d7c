// The critic, as an objective.
#include <fusde/gan/objective.hpp>

#include <algorithm>
#include <cmath>
#include <utility>

#include <fusde/autodiff/ops.hpp>
#include <fusde/gan/losses.hpp>

namespace fusde {
namespace {

class Adversary final : public Objective {
 public:
  Adversary(const CriticSettings& settings, const BatchSource& source, const Generator& generator, Seed seed)
      : settings_(settings),
        source_(source),
        critic_{Networks::random_critic(settings.sizes, seed, generator.networks.device()), generator.stepping,
                settings.control_scale},
        frozen_(critic_.detached()),
        optimizer_(settings.optimizer(critic_.networks.parameters())) {}

  void prepare(const Model& model, Seed seed, Index step, double rate_factor) override {
    const double batches = static_cast<double>(source_.data().paths()) / static_cast<double>(settings_.batch);
    const auto head_start = static_cast<Index>(step == 0 ? std::ceil(settings_.head_start * batches) : 0);
    optimizer_.set_learning_rate(rate_factor * settings_.rate);
    for (Index i = 0; i < head_start + settings_.steps; ++i) update(model, split_seed(seed, i));
  }

  Var loss(const Model& model, const Batch& batch, Seed seed) const override {
    return -mean(frozen_(generate_like(model, batch, seed), batch.condition, batch.pattern.lengths()).values);
  }

  double distance(const Model& /*model*/, const Batch& batch, const Var& fake) const override {
    return score_gap(frozen_, batch.real, fake, batch.condition, batch.pattern.lengths()).value().item();
  }

  std::vector<Tensor> state() const override { return optimizer_.state(); }
  const NeuralFields* fields() const override { return &critic_.networks.fields; }
  Index skipped_updates() const override { return optimizer_.skipped_steps(); }

 private:
  void update(const Model& model, Seed seed) {
    const Batch batch = source_.draw(split_seed(seed, 0), settings_.batch);
    const Var fake = generate_like(model, batch, split_seed(seed, 1));
    const Var gap = score_gap(critic_, batch.real, fake, batch.condition, batch.pattern.lengths());
    if (settings_.lipschitz == Lipschitz::kClip) {
      optimizer_.minimize(-gap);
      const Networks& networks = critic_.networks;
      for (const Mlp* network :
           {&networks.initial, &networks.fields.drift, &networks.fields.diffusion, &networks.readout}) {
        network->clip_weights();
      }
      return;
    }
    std::vector<float> mix(batch.size());
    for (Index i = 0; i < batch.size(); ++i) mix[i] = static_cast<float>(uniform_draw(split_seed(seed, 2), i));
    const Var mixed =
        mix_paths(batch.real, fake, Tensor(Array({batch.size()}, std::move(mix)), critic_.networks.device()));
    const Var penalty =
        gradient_penalty(critic_slope(critic_, mixed, batch.condition, batch.pattern.lengths()),
                         settings_.lipschitz == Lipschitz::kOneSided ? Penalty::kOneSided : Penalty::kTwoSided);
    optimizer_.minimize(combine(settings_.penalty_weight, penalty, -1, gap));
  }

  CriticSettings settings_;
  const BatchSource& source_;
  Critic critic_;
  Critic frozen_;
  Optimizer optimizer_;
};

}  // namespace

ObjectiveMaker adversary(CriticSettings settings) {
  return [settings = std::move(settings)](const BatchSource& training, const Generator& generator, Seed seed) {
    return std::make_unique<Adversary>(settings, training, generator, seed);
  };
}

}  // namespace fusde
