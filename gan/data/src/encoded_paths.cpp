#include <fusde/gan/encoded_paths.hpp>

#include <algorithm>
#include <optional>

#include "smoothing.hpp"

namespace fusde {
namespace {

// Rows that one or more overlapping paths cover.
struct Stretch {
  Index from;  ///< In the data.
  Index to;    ///< Among the encoded rows.
  Index rows;
  Index label;
};

std::vector<Stretch> stretches_of(const Dataset& data, std::span<const Index> chosen, std::vector<Index>& offsets) {
  std::vector<Stretch> stretches;
  for (const Index path : chosen) {
    const Stretch last = stretches.empty() ? Stretch{} : stretches.back();
    const Index row = data.offset_of(path);
    if (row < last.from || row >= last.from + last.rows)
      stretches.push_back({row, last.to + last.rows, 0, data.labels.empty() ? -1 : data.labels[path]});
    Stretch& stretch = stretches.back();
    stretch.rows = std::max(stretch.rows, row + data.points() - stretch.from);
    offsets.push_back(stretch.to + row - stretch.from);
  }
  return stretches;
}

// With outliers as gaps.
std::vector<double> own_values(std::span<const Channel> channels, Index channel, const Dataset& data,
                               const std::vector<Stretch>& stretches) {
  std::vector<double> values;
  const Index width = data.channel_count();
  for (const Stretch& stretch : stretches) {
    for (Index at = stretch.from; at < stretch.from + stretch.rows; ++at) {
      const auto row = std::span(data.values).subspan(at * width, width);
      const auto outlying = [&](Index i) {
        return row[i] < channels[i].outliers_below || row[i] > channels[i].outliers_above;
      };
      const bool spoilt = outlying(channel) || std::ranges::any_of(channels[channel].others, outlying);
      const double value = own_value(channels, channel, row);
      values.push_back(spoilt || std::abs(value) > channels[channel].outlying_gap ? NAN : value);
    }
  }
  return values;
}

void encode_channel(const Channel& channel, const std::vector<Stretch>& stretches, Seed seed,
                    std::span<double> values) {
  std::optional<BandDrawer> drawer;
  if (channel.warp == Warp::kBands) {
    drawer.emplace(channel);
    for (const Stretch& stretch : stretches) drawer->observe(values.subspan(stretch.to, stretch.rows));
  }
  for (const Stretch& stretch : stretches) {
    const std::span<double> run = values.subspan(stretch.to, stretch.rows);
    const Scaling scaling = channel.scaling(stretch.label);
    if (drawer) {
      drawer->draw(split_seed(seed, stretch.from), run);
    } else {
      warp_moves(channel, scaling.scale, split_seed(seed, stretch.from), run);
    }
    for (double& value : run) value = scaling.scale == 0 ? 0 * value : (value - scaling.shift) / scaling.scale;
  }
}

}  // namespace

EncodedPaths::EncodedPaths(const Description& description, const Dataset& data, std::span<const Index> chosen,
                           Seed seed)
    : rows_{.channels = data.channels, .times = data.times, .label_names = data.label_names} {
  const Index width = data.channel_count();
  const std::vector<Stretch> stretches = stretches_of(data, chosen, rows_.offsets);
  for (Index channel = 0; channel < width; ++channel) {
    std::vector<double> values = own_values(description.channels, channel, data, stretches);
    encode_channel(description.channels[channel], stretches, split_seed(seed, channel), values);
    rows_.values.resize(values.size() * width);
    for (std::size_t row = 0; row < values.size(); ++row) rows_.values[row * width + channel] = values[row];
  }

  const Conditioning& conditioning = description.conditioning;
  std::vector<double> features(conditioning.size());
  rows_.condition_names.resize(features.size());
  for (const Index path : chosen) {
    if (!data.labels.empty()) rows_.labels.push_back(data.labels[path]);
    if (!data.first_rows.empty()) rows_.first_rows.push_back(data.first_rows[path]);
    if (features.empty()) continue;
    conditioning.measure(description.channels, data.conditions_of(path), data.history_of(path), features);
    for (Index i = 0; i < conditioning.size(); ++i) rows_.conditions.push_back(conditioning.input(i, features[i]));
  }
  if (description.anchored_channels() > 0) set_origins(description, data, chosen);
  if (data.context == 0) return;
  rows_.times.erase(rows_.times.begin(), rows_.times.begin() + data.context - 1);
  for (double& time : rows_.times) time -= data.times[data.context - 1];
  for (Index& offset : rows_.offsets) offset += data.context - 1;
}

void EncodedPaths::set_origins(const Description& description, const Dataset& data, std::span<const Index> chosen) {
  for (const Channel& channel : description.channels) anchored_.push_back(channel.anchored ? 1 : 0);
  for (Index path = 0; path < std::ssize(chosen); ++path) {
    for (Index i = 0; i < data.channel_count(); ++i) {
      const Channel& channel = description.channels[i];
      Index point = data.context - 1;
      while (point >= 0 && std::isnan(rows_.at(path, point, i))) --point;
      double origin = !channel.anchored ? 0 : point >= 0 ? rows_.at(path, point, i) : first_value(rows_, path, i);
      // A history shows its last value, and not where in that value's band the path lay.
      const double scale = channel.scaling(data.labels.empty() ? -1 : rows_.labels[path]).scale;
      if (point >= 0 && channel.warp == Warp::kBands && scale > 0)
        origin = channel.warped(own_value(description.channels, i, data.row_of(chosen[path], point))) / scale;
      origins_.push_back(origin);
      continues_.push_back(point >= 0);
    }
  }
}

Dataset EncodedPaths::subset(std::span<const Index> chosen) const {
  Dataset result = rows_.subset(chosen);
  const Index width = result.channel_count();
  for (Index path = 0; !origins_.empty() && path < result.paths(); ++path) {
    for (Index i = 0; i < width; ++i) {
      for (Index point = 0; point < result.points(); ++point)
        result.at(path, point, i) -= origins_[chosen[path] * width + i];
      if (continues_[chosen[path] * width + i]) result.at(path, 0, i) = 0;
    }
  }
  return result;
}

Dataset EncodedPaths::thinned_to(Index values) const {
  return subset(evenly_spaced(rows_.paths(), 2 + values / rows_.path_size()));
}

}  // namespace fusde
