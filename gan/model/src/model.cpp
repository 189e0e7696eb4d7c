#include <fusde/gan/model.hpp>

#include <algorithm>
#include <cmath>
#include <utility>

#include <fusde/autodiff/ops.hpp>
#include <fusde/core/error.hpp>

#include "sampling.hpp"
#include "streams.hpp"

namespace fusde {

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
  const std::vector<double> bounds = label_bounds(*this);
  for (Index i = 0; i < paths.count; ++i) result[i] = draw_label(bounds, options.seed, paths.first + i);
  return result;
}

Var Model::anchor_mask() const {
  std::vector<double> mask;
  for (const ChannelScaling& channel : channels) mask.push_back(channel.anchored ? 1 : 0);
  return generator.networks.readout.parameters().value().holding({std::ssize(channels)}, std::move(mask));
}

Var Model::generate(Seed seed, PathRange paths, const Var& condition) const {
  // A model is the discrete map that it was trained as, so its paths stand whatever its solver's two states do.
  Generator unchecked = generator;
  unchecked.stepping.reversible_tolerance = HUGE_VAL;
  Var values = unchecked.sample(seed, paths, condition).values;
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
  return in_data_units(*this, generated,
                       starts.defined() ? starts : generated.value().holding({width}, premises.starts));
}

}  // namespace fusde
