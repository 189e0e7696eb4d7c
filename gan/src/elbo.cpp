// The generator as the prior of a latent SDE (Li, Wong, Chen and Duvenaud, 2020). The posterior has the same fields,
// and steers their noise towards one real path.
#include <algorithm>
#include <cmath>

#include <fusde/autodiff/ops.hpp>

#include "objectives.hpp"

namespace fusde {
namespace {

// Of observations about the readout, in typical steps of the data. Samples leave this noise out.
constexpr double kLeastObservationNoise = 0.05;
constexpr double kSharpening = 8;
constexpr double kUnsteeredShare = 0.1;  // of the steps

struct Steered {
  Var normals;
  Var kl;  // [paths, 1]
};

// `head` gives the mean and the spread that the posterior puts in place of standard normals. Within a step, the least
// drift that does so has this same KL along the path; at a spread of 1 it is Girsanov's `|u|^2 dt / 2`.
Steered steer(const Var& head, const Var& normals, double strength) {
  const Index size = normals.shape()[1];
  const Var centre = strength * slice(head, 1, 0, size);
  const Var spread = softplus(slice(head, 1, size, 2 * size)) + 1e-3;
  return {centre + spread * normals, sum(affine(square(centre) + square(spread), 0.5, -0.5) - log(spread), 1)};
}

struct Posterior {
  Networks encoder;  // a CDE run backwards, whose state at each point tells what is still to come
  Mlp start_head;
  Mlp step_head;

  Vars parameters() const {
    Vars all = encoder.parameters();
    all.insert(all.end(), {start_head.parameters(), step_head.parameters()});
    return all;
  }

  Posterior with_parameters(std::span<const Var> all) const {
    return {encoder.with_parameters({all.begin(), all.end() - 2}), start_head.with_parameters(all.end()[-2]),
            step_head.with_parameters(all.back())};
  }
};

Posterior random_posterior(const Architecture& sizes, Seed seed, const DevicePtr& device) {
  const auto head = [&](Index inputs, Index normals, Seed child) {
    return Mlp::random({{inputs + sizes.conditions, 2 * sizes.width, 2 * normals}, sizes.activation},
                       split_seed(seed, child), device);
  };
  return {Networks::random_critic(sizes, split_seed(seed, 0), device),
          head(sizes.state + sizes.channels, sizes.initial_noise, 1),
          head(2 * sizes.state + 2 * sizes.channels + 1, sizes.noise, 2)};
}

class Elbo final : public Objective {
 public:
  Elbo(const TrainSettings& settings, const BatchSource& source, const Generator& generator, Seed seed)
      : posterior_(random_posterior(architecture_for(settings, source.data()), seed, generator.networks.device())),
        control_scale_(*settings.control_scale),
        steps_(static_cast<double>(*settings.steps) * (1 - *settings.warm_start)) {
    const Var real = source.spread(std::min<Index>(source.data().paths(), 2048)).real;
    const auto gain = [](const Var& variance) { return flatten(sqrt(variance) / (variance + 1e-12)); };
    const Var step_variance = mean(mean(square(difference(real, 1)), 0), 1);
    const Var starts = slice(real, 1, 0, 1);
    step_gain_ = gain(step_variance);
    start_gain_ = gain(mean(square(starts - mean(starts, 0)), 0) + step_variance);
  }

  Vars parameters() const override { return posterior_.parameters(); }

  // The observation noise starts at the data's whole spread and shrinks, so the prior finds the outline before the
  // posterior is held to the detail. Were it learnt, it would keep much of the roughness, which samples would then
  // lack.
  void prepare(const Model& /*model*/, Seed /*seed*/, Index step, double /*rate_factor*/) override {
    const double done = static_cast<double>(step) / steps_;
    blur_ = std::exp(-kSharpening * done);
    // A posterior that could steer from the first step would make up for a wrong prior, which then hardly moves.
    strength_ = std::clamp(done / kUnsteeredShare - 1, 0.0, 1.0);
  }

  Var loss(const Model& model, const Batch& batch, Seed seed) const override {
    return bound(model, posterior_, batch, seed);
  }

  double distance(const Model& model, const Batch& batch, const Var& /*fake*/) const override {
    return bound(model, posterior_.with_parameters(detached(parameters())), batch, 0).value().item();
  }

 private:
  // Minus the ELBO for each value, up to a constant.
  Var bound(Model model, const Posterior& posterior, const Batch& batch, Seed seed) const {
    const Shard shard(model.generator.stepping.team, batch.size());
    model.generator = model.generator.with_parameters(shard.shared(model.generator.parameters()));
    const Var observed = batch.pattern.observed().defined() ? batch.pattern.observed()
                                                            : filled(batch.real.value(), batch.real.shape(), 1);
    const Var costs = path_costs(model, posterior.with_parameters(shard.shared(posterior.parameters())),
                                 shard.own(batch.real), shard.own(observed), shard.own(batch.condition), seed,
                                 {static_cast<std::uint64_t>(shard.first()), shard.count()});
    return (1 / static_cast<double>(batch.real.value().count())) * sum(shard.joined(costs));
  }

  Vars encode(const Networks& encoder, const Stepping& stepping, const Var& real, const Var& condition) const {
    const Index points = real.shape()[1];
    std::vector<Index> order;
    std::vector<double> times;
    for (Index point = points; point-- > 0;) {
      order.push_back(point);
      times.push_back(stepping.times.back() - stepping.times[point]);
    }
    const Var backwards = take(real, 1, order);
    const Var start = encoder.initial(concat({flatten(slice(backwards, 1, 0, 1)), condition}, 1));
    const Var states =
        solve(encoder.fields, start, TimeGrid(std::move(times)), Control::linear(control_scale_ * backwards),
              {.condition = condition, .clock = stepping.clock, .check_finite = false})
            .values;
    return unstack(take(states, 1, order));
  }

  // The steering needs the state, so the prior is solved one fused step at a time. It is told the gap from where the
  // prior would go without noise, so that a change in the prior shows at once in the KL and not in the fit.
  Var path_costs(const Model& model, const Posterior& posterior, const Var& real, const Var& observed,
                 const Var& condition, Seed seed, PathRange paths) const {
    const Generator& prior = model.generator;
    const Networks& networks = prior.networks;
    const TimeGrid& times = prior.stepping.times;
    const Vars summaries = encode(posterior.encoder, prior.stepping, real, condition);
    const Vars targets = unstack(real);
    const Vars seen = unstack(observed);
    const auto normals = [&](Index point, Index size) {
      return Var(standard_normal(split_seed(seed, point), paths, size, networks.device()));
    };

    const Index initial_noise = networks.initial.layout().inputs() - networks.conditions();
    const Var unsteered = networks.readout(
        networks.initial(concat({filled(real.value(), {paths.count, initial_noise}, 0), condition}, 1)));
    const Var start_gap = (1 - model.anchor_mask()) * start_gain_ * (targets[0] - unsteered);
    const Steered initial = steer(posterior.start_head(concat({summaries[0], start_gap, condition}, 1)),
                                  normals(0, initial_noise), strength_);
    Var state = networks.initial(concat({initial.normals, condition}, 1));
    Vars readouts{networks.readout(state)};
    const Var anchor = readouts[0] * model.anchor_mask();
    readouts[0] = readouts[0] - anchor;
    Vars kls{initial.kl};
    const Var no_noise = filled(state.value(), {paths.count, networks.control_channels()}, 0);
    for (Index step = 0; step < times.steps(); ++step) {
      const Var drifted = networks.readout(prior.advance(state, step, no_noise, condition)) - anchor;
      const Var gap = seen[step + 1] * step_gain_ * (targets[step + 1] - drifted);
      const Var now = filled(gap.value(), {paths.count, 1}, prior.stepping.clock(times[step]));
      const Steered noise =
          steer(posterior.step_head(concat({state, summaries[step + 1], gap, seen[step + 1], now, condition}, 1)),
                normals(step + 1, networks.control_channels()), strength_);
      state = prior.advance(state, step, std::sqrt(times[step + 1] - times[step]) * noise.normals, condition);
      readouts.push_back(networks.readout(state) - anchor);
      kls.push_back(noise.kl);
    }
    const Var level = affine(step_gain_, blur_, kLeastObservationNoise);
    const Var errors = (reshape(concat(readouts, 1), real.shape()) - real) * (step_gain_ / level);
    return sum(flatten(observed * (0.5 * square(errors) + log(level))), 1) + sum(concat(kls, 1), 1);
  }

  Posterior posterior_;
  double control_scale_;
  double steps_;
  double blur_ = 1;
  double strength_ = 0;
  Var step_gain_;  // [1, channels]
  Var start_gain_;
};

}  // namespace

std::unique_ptr<Objective> make_elbo(const TrainSettings& settings, const BatchSource& source,
                                     const Generator& generator, Seed seed) {
  return std::make_unique<Elbo>(settings, source, generator, seed);
}

}  // namespace fusde
