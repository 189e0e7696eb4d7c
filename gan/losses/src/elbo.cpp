// The generator as the prior of a latent SDE (Li, Wong, Chen and Duvenaud, 2020). The posterior has the same fields,
// and steers their noise towards one real path.
#include <algorithm>
#include <cmath>

#include <fusde/autodiff/ops.hpp>

#include <fusde/gan/objective.hpp>
#include "steering.hpp"

namespace fusde {
namespace {

// Of observations about the readout, in typical steps of the data. Samples leave this noise out.
constexpr double kLeastObservationNoise = 0.1;
// The noise reaches its least a fifth of the way through, which leaves most of the run for the detail.
constexpr double kSharpening = 20;

// The same parameters, whose gradient is cut to a norm of at most 1. Now and then one path is sensitive enough to make
// it thousands of times its usual size, which would throw the weights off and then stall Adam.
Vars with_clipped_gradient(const Vars& parameters) {
  std::vector<Tensor> values;
  for (const Var& parameter : parameters) values.push_back(parameter.value());
  return record(parameters, values, [](const RuleContext& context) {
    Vars gradients = context.cotangents;
    Var squares = filled(context.inputs.front().value(), {}, 1);
    for (const Var& gradient : gradients) squares = gradient.defined() ? squares + sum(square(gradient)) : squares;
    for (Var& gradient : gradients) gradient = gradient.defined() ? gradient / sqrt(squares) : gradient;
    return gradients;
  });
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
          head(sizes.state + sizes.channels, sizes.initial_noise, 1), head(2 * sizes.state + 1, sizes.noise, 2)};
}

class Elbo final : public Objective {
 public:
  Elbo(const Architecture& sizes, double control_scale, double steps, const BatchSource& source,
       const Generator& generator, Seed seed)
      : posterior_(random_posterior(sizes, seed, generator.networks.device())),
        control_scale_(control_scale),
        steps_(steps) {
    const Var real = source.spread(std::min<Index>(source.data().paths(), 2048)).real;
    const Var steps_variance = flatten(mean(mean(square(difference(real, 1)), 0), 1));
    // A channel that is fixed within each path has no steps to be measured by.
    const Var variance = where(steps_variance, steps_variance, flatten(mean(mean(square(real), 0), 1)));
    step_gain_ = sqrt(variance) / (variance + 1e-12);
  }

  Vars parameters() const override { return posterior_.parameters(); }
  const NeuralFields* fields() const override { return &posterior_.encoder.fields; }

  // The observation noise starts at the data's whole spread and shrinks, so the prior finds the outline before the
  // posterior is held to the detail.
  void prepare(const Model& /*model*/, Seed /*seed*/, Index step, double /*rate_factor*/) override {
    blur_ = std::exp(-kSharpening * static_cast<double>(step) / steps_);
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
    model.generator =
        model.generator.with_parameters(shard.shared(with_clipped_gradient(model.generator.parameters())));
    const Var observed = batch.pattern.observed().defined() ? batch.pattern.observed()
                                                            : filled(batch.real.value(), batch.real.shape(), 1);
    const Var costs =
        path_costs(model, posterior.with_parameters(shard.shared(with_clipped_gradient(posterior.parameters()))),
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

  // The steering needs the state, so the prior is solved one fused step at a time.
  Var path_costs(const Model& model, const Posterior& posterior, const Var& real, const Var& observed,
                 const Var& condition, Seed seed, PathRange paths) const {
    const Generator& prior = model.generator;
    const Networks& networks = prior.networks;
    const TimeGrid& times = prior.stepping.times;
    const Vars summaries = encode(posterior.encoder, prior.stepping, real, condition);
    const Vars targets = unstack(real);
    const Var level = affine(step_gain_, blur_, kLeastObservationNoise);
    const Var all_gains = observed * (step_gain_ / level);
    const Vars gains = unstack(all_gains);
    const auto normals = [&](Index point, Index size) {
      return Var(standard_normal(split_seed(seed, point), paths, size, networks.device()));
    };
    // As many copies as `rows` has of the batch.
    const auto tiled = [&](const Var& x, const Var& rows) {
      return x.defined() ? concat(Vars(rows.shape()[0] / paths.count, x), 0) : x;
    };

    const auto start_from = [&](const Var& z) { return networks.initial(concat({z, tiled(condition, z)}, 1)); };
    const Var anchored = model.anchor_mask();
    const Steered initial = steer(
        posterior.start_head(concat({summaries[0], targets[0], condition}, 1)), normals(0, prior.initial_noise_size()),
        [&](const Var& z) { return networks.readout(start_from(z)); }, {targets[0], gains[0] * (1 - anchored)});
    Var state = start_from(initial.normals);
    Vars readouts{networks.readout(state)};
    const Var anchor = readouts[0] * anchored;
    Vars kls{initial.kl};
    for (Index step = 0; step < times.steps(); ++step) {
      const auto advanced = [&](const Var& z) {
        return prior.advance(tiled(state, z), step, std::sqrt(times[step + 1] - times[step]) * z, tiled(condition, z));
      };
      const Var now = filled(state.value(), {paths.count, 1}, prior.stepping.clock(times[step]));
      const Steered noise = steer(posterior.step_head(concat({state, summaries[step + 1], now, condition}, 1)),
                                  normals(step + 1, networks.control_channels()),
                                  [&](const Var& z) { return networks.readout(advanced(z)); },
                                  {targets[step + 1] + anchor, gains[step + 1]});
      state = advanced(noise.normals);
      readouts.push_back(networks.readout(state));
      kls.push_back(noise.kl);
    }
    const Var errors =
        (reshape(concat(readouts, 1), real.shape()) - reshape(anchor, {paths.count, 1, real.shape()[2]}) - real) *
        all_gains;
    // Hyperbolic noise: near normal for small errors, but no single outlier can own the gradient.
    return sum(flatten(observed * (sqrt(square(errors) + 1) + log(level))), 1) + sum(concat(kls, 1), 1);
  }

  Posterior posterior_;
  double control_scale_;
  double steps_;
  double blur_ = 1;
  Var step_gain_;  // [1, channels]
};

}  // namespace

ObjectiveMaker elbo(const Architecture& sizes, double control_scale, double steps) {
  return [=](const BatchSource& training, const Generator& generator, Seed seed) {
    return std::make_unique<Elbo>(sizes, control_scale, steps, training, generator, seed);
  };
}

}  // namespace fusde
