#include <fusde/gan/objective.hpp>

#include <algorithm>
#include <cmath>
#include <utility>

#include <fusde/autodiff/ops.hpp>
#include <fusde/core/cholesky.hpp>
#include <fusde/gan/losses.hpp>
#include <fusde/gan/mmd.hpp>

namespace fusde {
namespace {

class Adversary final : public Objective {
 public:
  Adversary(const TrainSettings& settings, const BatchSource& source, const Generator& generator, Seed seed)
      : settings_(settings),
        source_(source),
        critic_{Networks::random_critic(architecture_for(settings, source.data()), seed, generator.networks.device()),
                generator.stepping, *settings.control_scale},
        frozen_(critic_.detached()),
        optimizer_(make_optimizer(settings.critic_optimizer, critic_.networks.parameters(), settings)) {}

  void prepare(const Model& model, Seed seed, Index step, double rate_factor) override {
    const double batches = static_cast<double>(source_.data().paths()) / static_cast<double>(*settings_.batch);
    const auto head_start = static_cast<Index>(step == 0 ? std::ceil(settings_.critic_epochs * batches) : 0);
    optimizer_.set_learning_rate(rate_factor * settings_.critic_rate);
    for (Index i = 0; i < head_start + settings_.critic_steps; ++i) update(model, split_seed(seed, i));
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
    const Batch batch = source_.draw(split_seed(seed, 0), *settings_.batch);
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

  const TrainSettings& settings_;
  const BatchSource& source_;
  Critic critic_;
  Critic frozen_;
  Optimizer optimizer_;
};

class SignatureMmd final : public Objective {
 public:
  SignatureMmd(const TrainSettings& settings, const BatchSource& source, const Generator& generator)
      : times_(generator.stepping.times), depth_(*settings.signature_depth) {
    // Words differ in size by orders of magnitude, so each is measured against its spread over real paths.
    const Var real =
        signature_features(source.spread(std::min<Index>(source.data().paths(), 2048)).real, times_, depth_);
    centre_ = mean(real, 0);
    const Var spread = sqrt(mean(square(real - centre_), 0));
    gain_ = spread / (square(spread) + 1e-8);
    // They are also nearly collinear, and unwhitened the few large directions would hide all the others.
    const Var tamed = tame(real);
    const Var centred = tamed - mean(tamed, 0);
    const Index size = real.shape()[1];
    std::vector<double> covariance =
        ((1 / static_cast<double>(real.shape()[0])) * matmul(centred, centred, {.transpose_a = true}))
            .value()
            .values<double>();
    for (Index i = 0; i < size; ++i) covariance[i * size + i] += kRidge;
    whitener_ = Tensor(Array({size, size}, invert_lower(cholesky(covariance, size), size)).as(DType::kFloat32),
                       real.value().device());
  }

  Var loss(const Model& model, const Batch& batch, Seed seed) const override {
    return discrepancy(batch, generate_like(model, batch, seed));
  }

  double distance(const Model& /*model*/, const Batch& batch, const Var& fake) const override {
    return discrepancy(batch, fake).value().item();
  }

 private:
  // The features of paths with like conditions are compared, as well as those of all paths.
  Var discrepancy(const Batch& batch, const Var& fake) const {
    const Var a = features(batch.real);
    const Var b = features(fake);
    const double per_feature = 1 / static_cast<double>(a.shape()[1]);
    if (!batch.condition.defined()) return per_feature * squared_mmd(a, b);
    const Var gaps = a - b;
    const Var pairs = sum(square(matmul(batch.condition, gaps, {.transpose_a = true}))) -
                      sum(square(gaps) * sum(square(batch.condition), 1));
    const auto size = static_cast<double>(batch.size());
    return per_feature * combine(1, squared_mmd(a, b), 1 / (size * (size - 1)), pairs);
  }

  // Deep words have heavy tails. Logarithmic growth tames them, and unlike a bound it still has a slope where an
  // untrained generator's words lie.
  Var tame(const Var& words) const {
    const Var x = (words - centre_) * gain_;
    const Var root = sqrt(square(x) + 1);
    return x / root * log(root + 1);
  }

  Var features(const Var& paths) const {
    return matmul(tame(signature_features(paths, times_, depth_)), whitener_, {.transpose_b = true});
  }

  static constexpr double kRidge = 1e-3;
  TimeGrid times_;
  int depth_;
  Var centre_;
  Var gain_;
  Var whitener_;
};

}  // namespace

std::unique_ptr<Objective> make_objective(const TrainSettings& settings, const BatchSource& source,
                                          const Generator& generator, Seed seed) {
  if (settings.loss == Loss::kElbo) return make_elbo(settings, source, generator, seed);
  if (settings.loss == Loss::kMmd) return std::make_unique<SignatureMmd>(settings, source, generator);
  return std::make_unique<Adversary>(settings, source, generator, seed);
}

Optimizer make_optimizer(OptimizerKind kind, Vars parameters, const TrainSettings& settings) {
  if (kind == OptimizerKind::kRmsProp) return {std::move(parameters), RmsProp{.weight_decay = settings.weight_decay}};
  if (kind == OptimizerKind::kAdadelta) return {std::move(parameters), Adadelta{.weight_decay = settings.weight_decay}};
  return {std::move(parameters),
          Adam{.beta1 = *settings.beta1, .beta2 = settings.beta2, .weight_decay = settings.weight_decay}};
}

Architecture architecture_for(const TrainSettings& settings, const Dataset& data) {
  return {*settings.state,
          *settings.width,
          settings.depth,
          *settings.noise,
          *settings.initial_noise,
          data.channel_count(),
          std::ssize(data.label_names) + std::ssize(data.condition_names),
          settings.activation,
          true,
          settings.jumps};
}

}  // namespace fusde
