#include "recipe.hpp"

#include <utility>

namespace fusde {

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

Model untrained_model(const Description& description, const Dataset& data, const TrainSettings& settings, Seed seed,
                      const DevicePtr& device) {
  const Model blank = Model::random(description.channels, TimeGrid(data.times), architecture_for(settings, data), seed,
                                    device, *settings.step_size * static_cast<double>(data.points() - 1));
  Model model{description, blank.generator, blank.times};
  Stepping& stepping = model.generator.stepping;
  if (!settings.scale_time) stepping.clock = {};
  stepping.solver = settings.solver;
  if (description.conditioning.context > 0) model.times.erase(model.times.begin());
  // Otherwise the networks would use conditions that tell nothing as one more source of noise.
  for (const Mlp* network : {&model.generator.networks.initial, &model.generator.networks.fields.drift,
                             &model.generator.networks.fields.diffusion})
    network->ignore_last_inputs(model.conditioning.size());
  return model;
}

ObjectiveMaker objective_for(const TrainSettings& settings, const Dataset& data) {
  const Architecture sizes = architecture_for(settings, data);
  if (settings.loss == Loss::kMmd) return signature_mmd_objective(*settings.signature_depth);
  if (settings.loss == Loss::kElbo)
    return elbo(sizes, *settings.control_scale, static_cast<double>(*settings.steps) * (1 - *settings.warm_start));
  return adversary({.sizes = sizes,
                    .control_scale = *settings.control_scale,
                    .batch = *settings.batch,
                    .steps = settings.critic_steps,
                    .head_start = settings.critic_epochs,
                    .lipschitz = settings.lipschitz,
                    .penalty_weight = settings.penalty_weight,
                    .rate = settings.critic_rate,
                    .optimizer = [settings](Vars parameters) {
                      return make_optimizer(settings.critic_optimizer, std::move(parameters), settings);
                    }});
}

}  // namespace fusde
