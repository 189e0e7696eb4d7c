#include <fusde/gan/network_data.hpp>

#include <algorithm>

#include <fusde/core/error.hpp>

#include <fusde/gan/running_moments.hpp>

namespace fusde {
namespace {

// [paths, features]
std::vector<double> measure_paths(const DataEncoding& encoding, const Dataset& data) {
  const Index size = encoding.conditioning.feature_count(data.channel_count());
  std::vector<double> features(data.paths() * size);
  for (Index path = 0; size > 0 && path < data.paths(); ++path)
    encoding.conditioning.measure(encoding.channels, data.conditions_of(path), data.history_of(path),
                                  {&features[path * size], static_cast<std::size_t>(size)});
  return features;
}

void anchor_to_history(std::vector<ChannelScaling>& channels, const Dataset& data) {
  for (ChannelScaling& channel : channels)
    channel = {channel.name, channel.warp, channel.knee, true, 0, 1, channel.start};
  const Dataset moves = scaled(data.futures(), channels);
  std::vector<RunningMoments> moments(channels.size());
  for (std::size_t i = 0; i < moves.values.size(); ++i) moments[i % channels.size()].add(moves.values[i]);
  for (std::size_t i = 0; i < channels.size(); ++i) channels[i].scale = moments[i].root_mean_square();
}

}  // namespace

DataEncoding DataEncoding::choose(const Dataset& data, Transform transform) {
  DataEncoding encoding{choose_scaling(data, transform), {data.condition_names, data.context}};
  Conditioning& conditioning = encoding.conditioning;
  const Index size = conditioning.feature_count(data.channel_count());
  const std::vector<double> features = measure_paths(encoding, data);
  std::vector<RunningMoments> moments(size);
  for (std::size_t i = 0; i < features.size(); ++i) moments[i % size].add(features[i]);
  for (const RunningMoments& feature : moments) {
    conditioning.shifts.push_back(feature.mean());
    conditioning.gains.push_back(feature.deviation() > 0 ? 1 / feature.deviation() : 0);
  }
  if (data.context > 0) {
    // A level that wanders, as a price does, would only tell the networks the date.
    const Index first = std::ssize(conditioning.names);
    for (Index channel = 0; channel < data.channel_count() && !data.first_rows.empty(); ++channel) {
      if (encoding.channels[channel].anchored)
        conditioning.gains[first + channel * (size - first) / data.channel_count()] = 0;
    }
    anchor_to_history(encoding.channels, data);
  }
  require(std::ranges::any_of(encoding.channels, [](const ChannelScaling& channel) { return channel.scale > 0; }),
          "nothing in the data changes, so there is nothing to learn");
  return encoding;
}

Dataset DataEncoding::operator()(Dataset data) const {
  std::vector<double> features = measure_paths(*this, data);
  Dataset result = scaled(data.context > 0 ? data.futures() : std::move(data), channels);
  result.condition_names.resize(conditioning.size());
  result.conditions = std::move(features);
  for (Index i = 0; i < std::ssize(result.conditions); ++i)
    result.conditions[i] = conditioning.input(i % conditioning.size(), result.conditions[i]);
  return result;
}

}  // namespace fusde
