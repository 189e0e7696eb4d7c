#include "sampling.hpp"

#include <limits>
#include <numeric>
#include <utility>

#include <fusde/autodiff/ops.hpp>
#include <fusde/core/error.hpp>

#include "streams.hpp"

namespace fusde {
namespace {

// ChannelScaling::to_sample, on the tape.
Var channel_in_data_units(const ChannelScaling& channel, const Var& values, const Var& first) {
  constexpr double kTiny = std::numeric_limits<float>::min();
  const Var y = affine(values, channel.scale, channel.anchored ? 0 : channel.shift);
  if (channel.warp == Warp::kNone) return channel.anchored ? first + y : y;
  if (channel.warp == Warp::kLog) return (channel.anchored ? first * exp(y) : exp(y)) + kTiny;
  if (!channel.anchored) return affine(softplus(y), channel.knee, kTiny);
  const Var knees = (1 / channel.knee) * first;
  // 1 - exp(-x), in a form that keeps its digits near zero.
  const Var half = tanh(0.5 * knees);
  return affine(softplus(y + knees + log(2 * half / (half + 1))), channel.knee, kTiny);
}

}  // namespace

std::vector<double> label_bounds(const Model& model) {
  std::vector<double> shares = model.label_shares;
  std::partial_sum(shares.begin(), shares.end(), shares.begin());
  return shares;
}

Premises premises_for(const Model& model, PathRange paths, const SampleOptions& options) {
  require(paths.count >= 1, "the number of paths must be at least 1, not ", paths.count);
  require(paths.first <= std::numeric_limits<std::uint64_t>::max() - (paths.count - 1),
          "path indices must be under 2^64");
  check_start(model.conditioning, !options.start.empty());
  const DevicePtr& device = model.generator.networks.device();
  const Index size = model.conditioning.size();
  std::vector<double> starts(model.channels.size());
  choose_starts(model.channels, options.start, starts);
  std::vector<double> features(size);
  std::vector<float> inputs(size);
  model.conditioning.encode(model.channels, options.conditions, options.history, features, inputs, starts);

  Var condition;
  if (options.label) {
    condition = broadcast(one_hot(std::array{model.label_index(*options.label)}, std::ssize(model.labels), device),
                          {paths.count, std::ssize(model.labels)});
  } else if (!model.labels.empty()) {
    condition = Tensor({paths.count, std::ssize(model.labels)}, DType::kFloat32, device);
    backend_of(condition.value())
        .draw_choices(split_seed(options.seed, kLabels), paths.first, label_bounds(model), condition.value());
  }
  if (size > 0)
    condition =
        concat({condition, broadcast(Tensor(Array({size}, std::move(inputs)), device), {paths.count, size})}, 1);
  return {condition, std::move(starts)};
}

void check_start(const Conditioning& conditioning, bool given) {
  require(conditioning.context == 0 || !given, "this model starts where its history ends, so it takes no start");
}

TimeGrid sampled_times(const Model& model, Index points) {
  const bool forecasts = model.conditioning.context > 0;
  require(points >= (forecasts ? 1 : 2) && points <= kMaxSteps, "a path has from ", forecasts ? 1 : 2, " to ",
          kMaxSteps, " points, not ", points);
  const TimeGrid& trained = model.generator.stepping.times;
  const double last_length = trained.back() - trained[trained.steps() - 1];
  std::vector<double> times = trained.times();
  times.resize(points + (forecasts ? 1 : 0));
  for (Index i = trained.points(); i < std::ssize(times); ++i)
    times[i] = trained.back() + static_cast<double>(i - trained.steps()) * last_length;
  return TimeGrid(std::move(times));
}

NeuralSolve neural_solve(const Model& model) {
  const auto& [networks, stepping, jumps] = model.generator;
  return {networks.fields, networks.readout, stepping.solver, stepping.clock};
}

Var without_history(const Model& model, const Var& paths) {
  return model.conditioning.context > 0 ? slice(paths, 1, 1, paths.shape()[1]) : paths;
}

Var in_data_units(const Model& model, const Var& paths, const Var& starts) {
  const Index width = std::ssize(model.channels);
  const Var firsts = reshape(starts, {starts.value().count() / width, 1, width});
  Vars parts;
  for (Index i = 0; i < width; ++i)
    parts.push_back(channel_in_data_units(model.channels[i], slice(paths, 2, i, i + 1), slice(firsts, 2, i, i + 1)));
  return concat(parts, 2);
}

}  // namespace fusde
