// A checkpoint of version 1 holds no description and no split, since resuming worked them out again. This does so by
// the rules of its time, which must never change: the saved networks expect exactly that scaling.
#include <algorithm>
#include <charconv>
#include <cmath>

#include <fusde/gan/file_format.hpp>
#include <fusde/gan/running_moments.hpp>

#include "checkpoint.hpp"

namespace fusde {
namespace {

// Over all the paths, held out or not.
struct Version1Spread {
  Version1Spread(const Dataset& data, Index index, const Channel& channel, Index context) {
    for (Index path = 0; path < data.paths(); ++path) {
      const double last =
          last_value(data.values_of(path).first(context * data.channel_count()), data.channel_count(), index);
      const double origin = channel.warped(std::isnan(last) ? first_value(data, path, index) : last);
      if (!std::isnan(last)) moves.add(0);
      for (Index point = context; point < data.points(); ++point) {
        const double level = channel.warped(data.at(path, point, index));
        levels.add(level);
        moves.add(level - origin);
      }
    }
  }

  RunningMoments levels;
  RunningMoments moves;
};

Channel version_1_channel(const Dataset& data, Index index, Transform transform) {
  Channel channel{.name = data.channels[index]};
  double lowest = HUGE_VAL;
  RunningMoments starts;
  for (Index path = 0; path < data.paths(); ++path) {
    starts.add(data.at(path, 0, index));
    for (Index point = 0; point < data.points(); ++point) {
      if (!std::isnan(data.at(path, point, index)))
        lowest = std::min(lowest, channel.start = data.at(path, point, index));
    }
  }
  const bool constant_start = starts.count() > 1 && starts.deviation() == 0;
  // It was the last series' last value, whatever the label.
  const Index last = (data.labels.empty() ? 0 : data.labels.back()) * data.channel_count() + index;
  if (!data.last_values.empty() && !std::isnan(data.last_values[last])) channel.start = data.last_values[last];
  if (constant_start) channel.start = starts.mean();

  const bool automatic = transform == Transform::kAuto;
  if (automatic ? lowest > 0 : transform == Transform::kLog || transform == Transform::kLogRelative)
    channel.warp = Warp::kLog;
  Version1Spread spread(data, index, channel, 0);
  const bool wanders = !data.first_rows.empty() && spread.levels.deviation() > 4 * spread.moves.root_mean_square();
  channel.anchored = automatic ? constant_start || wanders || spread.levels.deviation() == 0
                               : transform == Transform::kRelative || transform == Transform::kLogRelative;
  if (automatic && channel.warp == Warp::kLog && !channel.anchored) {
    channel.warp = Warp::kSoftplus;
    channel.knee = 0.25 * Version1Spread(data, index, {}, 0).levels.deviation();
    spread = Version1Spread(data, index, channel, 0);
  }
  channel.shift = channel.anchored ? 0 : spread.levels.mean();
  channel.scale = channel.anchored ? spread.moves.root_mean_square() : spread.levels.deviation();
  return channel;
}

Conditioning version_1_conditioning(const Dataset& data, const std::vector<Channel>& channels) {
  Conditioning conditioning{data.condition_names, data.context};
  std::vector<double> features(conditioning.feature_count(data.channel_count()));
  std::vector<RunningMoments> moments(features.size());
  for (Index path = 0; path < data.paths(); ++path) {
    conditioning.measure(channels, data.conditions_of(path), data.history_of(path), features);
    for (std::size_t i = 0; i < features.size(); ++i) moments[i].add(features[i]);
  }
  for (const RunningMoments& feature : moments) {
    conditioning.shifts.push_back(feature.mean());
    conditioning.gains.push_back(feature.deviation() > 0 ? 1 / feature.deviation() : 0);
  }
  const Index first = std::ssize(conditioning.names);
  for (Index i = 0; data.context > 0 && !data.first_rows.empty() && i < data.channel_count(); ++i) {
    if (channels[i].anchored) conditioning.gains[first + i * (conditioning.size() - first) / data.channel_count()] = 0;
  }
  return conditioning;
}

// For settings whose defaults are no longer the same, if only in their last bits.
template <class Number>
void take_saved(const std::string& settings, const std::string& name, std::optional<Number>& setting) {
  const std::size_t line = settings.find("\n" + name + " = ");
  if (setting || line == std::string::npos) return;
  std::from_chars(&settings[line + name.size() + 4], settings.data() + settings.size(), setting.emplace());
}

}  // namespace

Premises migrated_premises(const Safetensors& content, const Dataset& data, const Split& split, TrainSettings given) {
  // A label with no training path made every path train.
  const std::string& saved = entry(content.metadata, "data");
  const Split then = fingerprint(data, split) == saved ? split : Split{evenly_spaced(data.paths(), data.paths())};
  require(fingerprint(data, then) == saved, kOtherData,
          "; if it is the same, name its columns with --channels and --time");

  Description description{.labels = data.label_names,
                          .label_shares = label_shares(data, evenly_spaced(data.paths(), data.paths())),
                          .reading = data.reading,
                          .fingerprint = saved};
  for (Index i = 0; i < data.channel_count(); ++i)
    description.channels.push_back(version_1_channel(data, i, given.transform));
  description.conditioning = version_1_conditioning(data, description.channels);
  for (Index i = 0; data.context > 0 && i < data.channel_count(); ++i) {
    Channel& channel = description.channels[i];
    channel.anchored = true;
    channel.shift = 0;
    channel.scale = Version1Spread(data, i, channel, data.context).moves.root_mean_square();
  }
  take_saved(entry(content.metadata, "settings"), "step-size", given.step_size);
  take_saved(entry(content.metadata, "settings"), "control-scale", given.control_scale);
  take_saved(entry(content.metadata, "settings"), "state", given.state);
  take_saved(entry(content.metadata, "settings"), "width", given.width);
  take_saved(entry(content.metadata, "settings"), "steps", given.steps);
  take_saved(entry(content.metadata, "settings"), "extensions", given.extensions);
  return {std::move(description), then, given};
}

}  // namespace fusde
