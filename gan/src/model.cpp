#include <fusde/gan/model.hpp>

#include <algorithm>
#include <limits>
#include <numeric>
#include <utility>

#include <fusde/autodiff/ops.hpp>
#include <fusde/core/error.hpp>

#include "streams.hpp"

namespace fusde {
namespace {

std::vector<double> running_totals(std::vector<double> shares) {
  std::partial_sum(shares.begin(), shares.end(), shares.begin());
  return shares;
}

// What the options decide about some paths.
struct Premises {
  Var condition;
  std::vector<double> starts;  // for each channel
};

Premises premises_for(const Model& model, PathRange paths, const SampleOptions& options) {
  require(paths.count >= 1, "the number of paths must be at least 1, not ", paths.count);
  require(paths.first <= std::numeric_limits<std::uint64_t>::max() - (paths.count - 1),
          "path indices must be under 2^64");
  require(model.conditioning.context == 0 || options.start.empty(),
          "this model starts where its history ends, so it takes no start");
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
        .draw_choices(split_seed(options.seed, kLabels), paths.first, running_totals(model.label_shares),
                      condition.value());
  }
  if (size > 0)
    condition =
        concat({condition, broadcast(Tensor(Array({size}, std::move(inputs)), device), {paths.count, size})}, 1);
  return {condition, std::move(starts)};
}

Var without_history(const Model& model, const Var& paths) {
  return model.conditioning.context > 0 ? slice(paths, 1, 1, paths.shape()[1]) : paths;
}

// ChannelScaling::to_sample, on the tape.
Var in_data_units(const ChannelScaling& channel, const Var& values, const Var& first) {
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

Var one_hot(std::span<const Index> labels, Index count, const DevicePtr& device) {
  if (count == 0) return {};
  std::vector<float> rows(labels.size() * count);
  for (std::size_t row = 0; row < labels.size(); ++row) rows.at(row * count + labels[row]) = 1;
  return Tensor(Array({std::ssize(labels), count}, std::move(rows)), device);
}

Model Model::random(std::vector<ChannelScaling> channels, const TimeGrid& times, Architecture sizes, Seed seed,
                    const DevicePtr& device, double horizon) {
  sizes.channels = std::ssize(channels);
  std::vector<double> model_times;
  for (const double time : times.times())
    model_times.push_back(horizon * (time - times.front()) / (times.back() - times.front()));
  const Stepping stepping{TimeGrid(std::move(model_times)), {horizon / 2, 2 / horizon}};
  return {Generator::random(sizes, stepping, seed, device), std::move(channels), times.times()};
}

Index Model::label_index(const std::string& label) const {
  require(!labels.empty(), "the model was trained without labels, so it has no label '", label, "'");
  const auto found = std::ranges::find(labels, label);
  if (found == labels.end())
    throw std::invalid_argument(message("the model has no label '", label, "'; it has ", join(labels)));
  return found - labels.begin();
}

std::vector<Index> Model::labels_of(PathRange paths, const SampleOptions& options) const {
  if (!options.label && labels.empty()) return {};
  std::vector<Index> result(paths.count, options.label ? label_index(*options.label) : 0);
  if (options.label) return result;
  const std::vector<double> bounds = running_totals(label_shares);
  for (Index i = 0; i < paths.count; ++i) result[i] = draw_label(bounds, options.seed, paths.first + i);
  return result;
}

Var Model::anchor_mask() const {
  std::vector<double> mask;
  for (const ChannelScaling& channel : channels) mask.push_back(channel.anchored ? 1 : 0);
  return generator.networks.readout.parameters().value().holding({std::ssize(channels)}, std::move(mask));
}

Var Model::generate(Seed seed, PathRange paths, const Var& condition) const {
  Var values = generator.sample(seed, paths, condition).values;
  if (std::ranges::none_of(channels, &ChannelScaling::anchored)) return values;
  return values - slice(values, 1, 0, 1) * anchor_mask();
}

Array Model::sample(PathRange paths, const SampleOptions& options) const {
  const Shape shape{std::max<Index>(paths.count, 0), std::ssize(times), std::ssize(channels)};
  std::vector<float> values(shape.count());
  sample(paths, options, values);
  return {shape, std::move(values)};
}

void Model::sample(PathRange paths, const SampleOptions& options, std::span<float> out) const {
  const auto [condition, starts] = premises_for(*this, paths, options);
  const Tensor generated = without_history(*this, generate(options.seed, paths, condition)).value();
  require(std::ssize(out) == generated.count(), "paths of shape ", generated.shape(), " do not fill ", out.size(),
          " numbers");
  generated.device()->download(std::as_writable_bytes(out), generated.data());
  for (std::size_t channel = 0; channel < channels.size(); ++channel)
    channels[channel].to_samples(out.subspan(channel), std::ssize(channels), 0, starts[channel]);
}

Index Model::chunk_paths() const {
  const Index values = Index{1} << (generator.networks.device()->name() == "cpu" ? 20 : 24);
  return std::clamp<Index>(values / (std::ssize(times) * std::ssize(channels)), 1, values / 64);
}

Var Model::sample_on_device(PathRange paths, const SampleOptions& options, const Var& starts) const {
  const Premises premises = premises_for(*this, paths, options);
  const Var generated = without_history(*this, generate(options.seed, paths, premises.condition));
  const Index width = std::ssize(channels);
  require(!starts.defined() || starts.shape() == Shape{width} || starts.shape() == Shape{paths.count, width},
          "the starts must have shape [", width, "] or [", paths.count, ", ", width, "], not ", starts.shape());
  const Var given = starts.defined() ? starts : generated.value().holding({width}, premises.starts);
  const Var firsts = reshape(given, {given.value().count() / width, 1, width});
  Vars parts;
  for (Index i = 0; i < width; ++i)
    parts.push_back(in_data_units(channels[i], slice(generated, 2, i, i + 1), slice(firsts, 2, i, i + 1)));
  return concat(parts, 2);
}

}  // namespace fusde
