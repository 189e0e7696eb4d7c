#pragma once

#include <array>
#include <optional>
#include <string>
#include <string_view>

#include <fusde/gan/encoded_paths.hpp>
#include <fusde/gan/losses.hpp>

namespace fusde {

enum class Loss { kGan, kMmd, kElbo };
inline constexpr std::array<std::string_view, 3> kLossNames{"gan", "mmd", "elbo"};

enum class OptimizerKind { kAdam, kRmsProp, kAdadelta };
inline constexpr std::array<std::string_view, 3> kOptimizerNames{"adam", "rmsprop", "adadelta"};

/// `for_each_setting` describes each member. Those left empty are chosen from the data.
struct TrainSettings {
  Seed seed = 0;
  Transform transform = Transform::kAuto;

  std::optional<Index> state;
  std::optional<Index> width;
  Index depth = 1;
  std::optional<Index> noise;
  std::optional<Index> initial_noise;
  Index jumps = 0;
  Activation activation = Activation::kLipswish;
  Solver solver = Solver::kMidpoint;
  std::optional<double> step_size;
  bool scale_time = true;

  Loss loss = Loss::kGan;
  std::optional<Index> steps;
  std::optional<double> epochs;
  std::optional<Index> extensions;
  std::optional<double> warm_start;
  std::optional<double> warm_rate;
  std::optional<double> statistics_weight;
  std::optional<Index> statistics_batch;
  std::optional<Index> batch;
  std::optional<int> signature_depth;

  Index critic_steps = 2;
  double critic_epochs = 0;
  Lipschitz lipschitz = Lipschitz::kOneSided;
  double penalty_weight = 10;
  std::optional<double> control_scale;

  OptimizerKind generator_optimizer = OptimizerKind::kAdam;
  OptimizerKind critic_optimizer = OptimizerKind::kAdam;
  std::optional<double> generator_rate;
  double critic_rate = 3e-3;
  std::optional<double> beta1;
  double beta2 = 0.99;
  double weight_decay = 0;
  bool decay_rates = true;

  double average_from = 0;
  double average_span = 0.05;
  bool keep_best = true;

  std::vector<std::string> rules;
};

/// Calls `visit(name, member, help)` for each setting, with the choices' names after them for an enumeration.
template <class Settings, class Visit>
void for_each_setting(Settings& s, const Visit& visit) {
  visit("seed", s.seed, "Decides every random choice");
  visit("transform", s.transform, "How channels are modelled", kTransformNames);
  visit("rule", s.rules, "Overrules what is found of a channel, as humidity:max=100 or count:none");
  visit("state", s.state, "Size of the hidden state");
  visit("width", s.width, "Units in each hidden layer");
  visit("depth", s.depth, "Hidden layers in each network");
  visit("noise", s.noise, "Channels of Brownian motion");
  visit("initial-noise", s.initial_noise, "Normal numbers that the initial state is made from");
  visit("jumps", s.jumps, "How many of the noise channels also have compound Poisson jumps");
  visit("activation", s.activation, "Of the hidden layers", kActivationNames);
  visit("solver", s.solver, "For both generator and critic", kTableauSolverNames);
  visit("step-size", s.step_size, "Model time from one point to the next, on average");
  visit("scale-time", s.scale_time, "Show the networks time mapped to [-1, 1]");
  visit("loss", s.loss, "The objective after the warm start", kLossNames);
  visit("steps", s.steps, "Generator updates in all, the warm start's included");
  visit("epochs", s.epochs, "Passes of the objective over the data, if --steps is not given");
  visit("extensions", s.extensions, "Times that a run may double while its warm start falls short; 0 with --steps");
  visit("warm-start", s.warm_start, "Share of the steps that only match statistics; 0.7, or 0 for the ELBO");
  visit("warm-rate", s.warm_rate, "Learning rate of the warm start");
  visit("statistics-weight", s.statistics_weight,
        "Weight of the statistics after the warm start; 30, or 0 for the ELBO");
  visit("statistics-batch", s.statistics_batch, "Paths in each estimate of the statistics");
  visit("batch", s.batch, "Paths in each batch of the objective");
  visit("signature-depth", s.signature_depth, "Of the MMD's features");
  visit("critic-steps", s.critic_steps, "Critic updates for each generator update");
  visit("critic-epochs", s.critic_epochs, "Epochs for which the critic first trains alone");
  visit("lipschitz", s.lipschitz, "Gradient penalty or weight clipping", kLipschitzNames);
  visit("penalty-weight", s.penalty_weight, "Weight of the gradient penalty");
  visit("control-scale", s.control_scale, "Multiplies the increments that drive the critic");
  visit("generator-optimizer", s.generator_optimizer, "After the warm start", kOptimizerNames);
  visit("critic-optimizer", s.critic_optimizer, "For the critic", kOptimizerNames);
  visit("generator-rate", s.generator_rate, "The generator's learning rate after the warm start");
  visit("critic-rate", s.critic_rate, "The critic's learning rate");
  visit("beta1", s.beta1, "Adam's momentum after the warm start; 0, or 0.9 for the ELBO");
  visit("beta2", s.beta2, "Adam's second-moment decay after the warm start");
  visit("weight-decay", s.weight_decay, "After the warm start");
  visit("decay-rates", s.decay_rates, "Let learning rates fall linearly to zero");
  visit("average-from", s.average_from, "Share of the steps after the warm start before averaging begins");
  visit("average-span", s.average_span, "Share of those steps that the average spans; 1 for a plain mean");
  visit("keep-best", s.keep_best, "Keep the average with the best validation score, not the last");
}

/// The paper's four recipes, and the one in torchsde's example.
inline constexpr std::array<std::string_view, 5> kPresetNames{"ou", "stocks", "weights", "air", "torchsde"};
TrainSettings preset(std::string_view name);

/// Fills every empty setting, from the training paths in the networks' units, and checks them all.
TrainSettings resolved(TrainSettings settings, const EncodedPaths& paths);

/// A `name = value` line for each setting that has one: a file that `fusde train --config` reads.
std::string to_config(const TrainSettings& settings);

}  // namespace fusde
