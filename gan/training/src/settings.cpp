#include <fusde/gan/settings.hpp>

#include <algorithm>
#include <cmath>
#include <sstream>

#include <nlohmann/json.hpp>

#include <fusde/core/error.hpp>
#include <fusde/core/names.hpp>
#include <fusde/gan/mmd.hpp>

#include <fusde/gan/running_moments.hpp>

namespace fusde {
namespace {

// A path's expected sum of squared increments, averaged over the channels.
double quadratic_variation(const Dataset& data) {
  RunningMoments per_step;
  for (Index path = 0; path < data.paths(); ++path) {
    for (Index channel = 0; channel < data.channel_count(); ++channel) {
      for (Index point = 0, last = -1; point < data.points(); ++point) {
        if (std::isnan(data.at(path, point, channel))) continue;
        if (last >= 0) {
          per_step.add(std::pow(data.at(path, point, channel) - data.at(path, last, channel), 2) /
                       static_cast<double>(point - last));
        }
        last = point;
      }
    }
  }
  return per_step.mean() * static_cast<double>(data.points() - 1);
}

// Multiply-adds for one path. Budgets go by this and never by the clock, so that a seed gives one model.
double path_cost(const TrainSettings& s, const Dataset& data) {
  return static_cast<double>(data.points()) *
         static_cast<double>(*s.width * (*s.state * (3 + *s.noise) + 2 * std::max<Index>(0, s.depth - 1) * *s.width));
}

void check_range(const char* name, double value, double lowest, double highest) {
  require(value >= lowest && value <= highest, "the setting '", name, "' must be from ", lowest, " to ", highest,
          ", not ", value);
}

void check(const TrainSettings& s) {
  const auto count = [](const char* name, Index value, Index lowest, Index highest) {
    require(value >= lowest && value <= highest, "the setting '", name, "' must be from ", lowest, " to ", highest,
            ", not ", value);
  };
  for_each_setting(s, [&]<class T>(const char* name, const T& value, const auto&... /*help*/) {
    if constexpr (std::is_same_v<T, double>) check_range(name, value, 0, 1e9);
    if constexpr (std::is_same_v<T, std::optional<double>>) {
      const bool may_be_zero = &value == &s.warm_start || &value == &s.statistics_weight || &value == &s.beta1;
      check_range(name, value.value_or(1), may_be_zero ? 0 : 1e-12, 1e9);
    }
  });
  count("state", s.state.value_or(1), 1, 4096);
  count("width", s.width.value_or(1), 1, 4096);
  count("depth", s.depth, 0, 64);
  count("noise", s.noise.value_or(1), 1, 1024);
  count("initial-noise", s.initial_noise.value_or(1), 1, 4096);
  count("jumps", s.jumps, 0, s.noise.value_or(1024));
  count("steps", s.steps.value_or(1), 1, 1'000'000'000);
  count("extensions", s.extensions.value_or(0), 0, 8);
  count("batch", s.batch.value_or(2), 2, 1 << 20);
  count("statistics-batch", s.statistics_batch.value_or(4), 4, 1 << 14);
  count("critic-steps", s.critic_steps, 1, 1000);
  count("signature-depth", s.signature_depth.value_or(1), 1, 6);
  check_range("warm-start", s.warm_start.value_or(0), 0, 1);
  check_range("average-from", s.average_from, 0, 1);
  check_range("average-span", s.average_span, 0, 1);
  require(s.loss != Loss::kElbo || (s.jumps == 0 && s.solver != Solver::kReversibleHeun),
          "the ELBO takes neither jumps nor reversible Heun");
  require(!s.epochs || s.warm_start.value_or(0) < 1,
          "epochs count the steps after the warm start, so it cannot take them all");
}

}  // namespace

TrainSettings preset(std::string_view name) {
  enum class Preset { kOu, kStocks, kWeights, kAir, kTorchsde };
  const auto which = parse_name<Preset>("preset", kPresetNames, name);
  TrainSettings s{.transform = Transform::kNone,
                  .state = 96,
                  .width = 64,
                  .depth = 2,
                  .noise = 3,
                  .initial_noise = 40,
                  .activation = Activation::kSoftplus,
                  .step_size = 1,
                  .scale_time = false,
                  .epochs = 100,
                  .warm_start = 0,
                  .statistics_weight = 0,
                  .batch = 1024,
                  .critic_steps = 5,
                  .critic_epochs = 10,
                  .lipschitz = Lipschitz::kTwoSided,
                  .control_scale = 1,
                  .critic_optimizer = OptimizerKind::kRmsProp,
                  .generator_rate = 4e-5,
                  .critic_rate = 4e-5,
                  .beta1 = 0.9,
                  .beta2 = 0.999,
                  .decay_rates = false,
                  .average_span = 1,
                  .keep_best = false};
  if (which == Preset::kOu || which == Preset::kTorchsde) {
    s.width = 16;
    s.depth = 1;
    s.initial_noise = 5;
  }
  switch (which) {
    case Preset::kOu:
      s.state = 32;
      s.epochs = 1000;
      s.average_from = 0.06;
      break;
    case Preset::kStocks:
      s.batch = 2048;
      s.critic_epochs = 1;
      break;
    case Preset::kWeights: s.batch = 4096; break;
    case Preset::kAir:
      s.noise = 10;
      s.average_from = 0.6;
      break;
    case Preset::kTorchsde:
      s.state = 16;
      s.activation = Activation::kLipswish;
      s.solver = Solver::kReversibleHeun;
      // At torchsde's unit steps, reversible Heun's two states part.
      s.step_size.reset();
      s.scale_time = true;
      s.epochs.reset();
      s.steps = 10000;
      s.critic_steps = 1;
      s.critic_epochs = 0;
      s.lipschitz = Lipschitz::kClip;
      s.generator_optimizer = s.critic_optimizer = OptimizerKind::kAdadelta;
      s.generator_rate = 2e-4;
      s.critic_rate = 1e-3;
      s.weight_decay = 0.01;
      s.average_from = 0.5;
      break;
  }
  return s;
}

TrainSettings resolved(TrainSettings s, const EncodedPaths& paths) {
  check(s);
  const Dataset& scaled = paths.rows();
  const bool latent = s.loss == Loss::kElbo;
  // The statistics do most of the learning at a third of the cost, and without their weight the critic undoes some.
  s.warm_start = s.warm_start.value_or(latent ? 0 : 0.7);
  s.statistics_weight = s.statistics_weight.value_or(latent ? 0 : 30);
  s.beta1 = s.beta1.value_or(latent ? 0.9 : 0);
  const Index channels = scaled.channel_count();
  const auto steps = static_cast<double>(scaled.points() - 1);
  const double variation = quadratic_variation(paths.thinned_to(Index{1} << 24));
  // The diffusion costs width x state x noise, so the three must not all grow with the channels.
  const Index state =
      16 * std::min({Index{8}, 1 + (channels + 2) / 4 - (channels + 2) / 8, ceil_div<Index>(channels, 16) + 1});
  s.width = s.width.value_or(std::max<Index>(32, s.state.value_or(std::min<Index>(48, state))));
  s.state = s.state.value_or(state);
  // A posterior pays for every channel that it steers, so spare ones only slow it.
  s.noise = s.noise.value_or(std::min<Index>(32, channels + (latent ? 0 : 2)));
  s.initial_noise = s.initial_noise.value_or(channels + 4);
  // The fields are bounded, so rougher paths need more model time in which to move.
  s.step_size = s.step_size.value_or(std::min(1.0, std::max(8.0, variation) / steps));
  s.control_scale = s.control_scale.value_or(std::min(1.0, std::sqrt(8 / (variation * static_cast<double>(channels)))));
  s.signature_depth = s.signature_depth.value_or(affordable_depth(channels, 5, 400));
  const double cost = path_cost(s, scaled);
  // A long path is many samples of the dynamics in itself.
  const bool long_paths = scaled.points() > 1024;
  s.statistics_batch = s.statistics_batch.value_or(long_paths ? 64 : 128);
  s.batch = s.batch.value_or((s.loss == Loss::kMmd ? 4 : 1) * (long_paths ? 32 : 64));
  // The statistics' gradient is noisier with more channels, and with real-valued conditions.
  const double caution = scaled.conditions.empty() ? 1 : 3;
  s.warm_rate = s.warm_rate.value_or(1.5e-2 / caution / std::sqrt(static_cast<double>(channels)));
  s.generator_rate = s.generator_rate.value_or(s.loss == Loss::kGan || s.warm_start > 0 ? 1e-3 / caution
                                               : latent ? 7e-3 / std::sqrt(static_cast<double>(channels))
                                                        : 5e-3);
  // Each extension about triples a run, so these keep the longest to a few minutes on two cores.
  s.extensions = s.extensions.value_or(s.steps || s.epochs || cost > 1.5e6 ? 0 : cost > 2.5e5 ? 1 : 2);
  if (!s.steps && s.epochs) {
    const auto per_step = static_cast<double>(*s.batch * (s.loss == Loss::kGan ? s.critic_steps : 1));
    s.steps = static_cast<Index>(
        std::min(2e9, std::ceil(*s.epochs * static_cast<double>(scaled.paths()) / per_step / (1 - *s.warm_start))));
  }
  s.epochs.reset();
  s.steps = s.steps.value_or(latent && s.warm_start == 0 ? 800 : cost > 4e6 ? 1000 : s.warm_start > 0 ? 2000 : 4000);
  check(s);
  return s;
}

std::string to_config(const TrainSettings& settings) {
  std::ostringstream text;
  text << std::boolalpha;
  const auto line = [&]<class T>(const char* name, const T& value) {
    if constexpr (std::is_same_v<T, double>) {
      text << name << " = " << shortest_text(value) << '\n';
    } else {
      text << name << " = " << value << '\n';
    }
  };
  for_each_setting(settings,
                   [&]<class T>(const char* name, const T& value, const char* /*help*/, const auto&... choices) {
                     if constexpr (std::is_enum_v<T>) {
                       line(name, message('"', name_of(choices..., value), '"'));
                     } else if constexpr (std::is_arithmetic_v<T>) {
                       line(name, value);
                     } else if constexpr (std::is_same_v<T, std::vector<std::string>>) {
                       if (!value.empty()) line(name, nlohmann::json(value).dump());
                     } else if (value) {
                       line(name, *value);
                     }
                   });
  return text.str();
}

}  // namespace fusde
