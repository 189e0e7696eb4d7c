#include <fusde/gan/model.hpp>

#include <algorithm>

#include <numeric>

#include <fusde/autodiff/ops.hpp>
#include <fusde/core/error.hpp>

#include "streams.hpp"

namespace fusde {

Var one_hot(std::span<const Index> labels, Index count, const DevicePtr& device) {
  if (count == 0) return {};
  std::vector<float> rows(labels.size() * count);
  for (std::size_t row = 0; row < labels.size(); ++row) rows.at(row * count + labels[row]) = 1;
  return Tensor(Array({std::ssize(labels), count}, std::move(rows)), device);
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
  std::vector<double> bounds(label_shares.size());
  std::partial_sum(label_shares.begin(), label_shares.end(), bounds.begin());
  for (Index i = 0; i < paths.count; ++i) {
    result[i] = draw_label(bounds, options.seed, paths.first + i);
  }
  return result;
}

Var Model::generate(Seed seed, PathRange paths, const Var& condition) const {
  Var values = generator.sample(seed, paths, condition).values;
  if (std::ranges::none_of(channels, &ChannelScaling::anchored)) return values;
  std::vector<float> anchors;
  for (const ChannelScaling& channel : channels) anchors.push_back(channel.anchored ? 1 : 0);
  return values - slice(values, 1, 0, 1) *
                      Tensor(Array({std::ssize(channels)}, std::move(anchors)), generator.networks.device());
}

Array Model::sample(PathRange paths, const SampleOptions& options) const {
  require(paths.count >= 1, "the number of paths must be at least 1, not ", paths.count);
  std::vector<double> starts(channels.size());
  choose_starts(channels, options.start, starts);
  const Var condition = one_hot(labels_of(paths, options), std::ssize(labels), generator.networks.device());
  const Tensor generated = generate(options.seed, paths, condition).value();
  std::vector<float> values(generated.count());
  generated.device()->download(std::as_writable_bytes(std::span(values)), generated.data());
  for (std::size_t channel = 0; channel < channels.size(); ++channel) {
    for (std::size_t i = channel; i < values.size(); i += channels.size()) {
      values[i] = channels[channel].to_sample(values[i], starts[channel]);
    }
  }
  return {generated.shape(), std::move(values)};
}

}  // namespace fusde
