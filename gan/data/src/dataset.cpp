#include <fusde/gan/dataset.hpp>

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>
#include <utility>

#include <fusde/core/error.hpp>
#include <fusde/core/philox.hpp>
#include <fusde/gan/conditioning.hpp>
#include <fusde/sde/time_grid.hpp>

namespace fusde {
namespace {

// Blocks are dealt out in tens, so each part sees the whole span of the data.
std::vector<Index>& part_of(Split& split, Index block) {
  return block % 10 == 8 ? split.validation : block % 10 == 9 ? split.test : split.train;
}

}  // namespace

std::vector<double> counting_times(Index points) {
  std::vector<double> times(points);
  std::iota(times.begin(), times.end(), 0.0);
  return times;
}

Dataset Dataset::from_array(const Array& paths) {
  const Shape& shape = paths.shape();
  require((shape.size() == 2 || shape.size() == 3) && shape.count() > 0,
          "paths must have the shape [paths, points, channels] or [paths, points], not ", shape);
  const Index channel_count = shape.size() == 3 ? shape[2] : 1;
  require(channel_count <= kMaxChannels, "shape ", shape, " has ", channel_count, " channels, and the limit is ",
          kMaxChannels, "; the axes must be [paths, points, channels]");
  Dataset data{.times = counting_times(shape[1]), .values = paths.values<double>()};
  for (Index channel = 0; channel < channel_count; ++channel) data.channels.push_back(message('x', channel));
  return data;
}

Dataset Dataset::subset(std::span<const Index> chosen) const {
  Dataset result{.channels = channels,
                 .times = times,
                 .label_names = label_names,
                 .last_values = last_values,
                 .context = context,
                 .condition_names = condition_names,
                 .reading = reading};
  result.values.reserve(chosen.size() * path_size());
  for (const Index path : chosen) {
    require(path >= 0 && path < paths(), "path ", path, " is not among the ", paths());
    result.values.insert(result.values.end(), values_of(path).begin(), values_of(path).end());
    if (!labels.empty()) result.labels.push_back(labels[path]);
    std::ranges::copy(conditions_of(path), std::back_inserter(result.conditions));
    if (!first_rows.empty()) result.first_rows.push_back(first_rows[path]);
  }
  return result;
}

Dataset Dataset::futures() const {
  if (context == 0) return *this;
  Dataset result{channels,
                 {times.begin() + context - 1, times.end()},
                 {},
                 label_names,
                 labels,
                 first_rows,
                 last_values,
                 0,
                 condition_names,
                 conditions,
                 {},
                 reading};
  for (double& time : result.times) time -= times[context - 1];
  result.values.reserve(paths() * result.path_size());
  for (Index path = 0; path < paths(); ++path) {
    for (Index channel = 0; channel < channel_count(); ++channel)
      result.values.push_back(last_value(history_of(path), channel_count(), channel));
    const auto end = values_of(path).end();
    result.values.insert(result.values.end(), end - (points() - context) * channel_count(), end);
  }
  return result;
}

Dataset Dataset::thinned(Index count) const { return subset(evenly_spaced(paths(), count)); }

std::vector<Index> evenly_spaced(Index count, Index most) {
  std::vector<Index> chosen(std::min(count, most));
  for (Index i = 0; i < std::ssize(chosen); ++i) chosen[i] = i * count / std::ssize(chosen);
  return chosen;
}

std::vector<Index> evenly_spaced(std::span<const Index> paths, Index most) {
  std::vector<Index> chosen = evenly_spaced(std::ssize(paths), most);
  for (Index& path : chosen) path = paths[path];
  return chosen;
}

double first_value(const Dataset& data, Index path, Index channel) {
  Index point = 0;
  while (point + 1 < data.points() && std::isnan(data.at(path, point, channel))) ++point;
  return data.at(path, point, channel);
}

std::vector<double> label_shares(const Dataset& data, std::span<const Index> paths) {
  std::vector<double> shares(data.label_names.size());
  for (const Index path : shares.empty() ? paths.first(0) : paths) ++shares[data.labels[path]];
  for (double& share : shares) share /= static_cast<double>(paths.size());
  return shares;
}

bool Dataset::overlaps() const {
  return std::adjacent_find(first_rows.begin(), first_rows.end(), [&](Index before, Index after) {
           return after > before && after - before < points();
         }) != first_rows.end();
}

void Dataset::check() const {
  require(channel_count() >= 1 && channel_count() <= kMaxChannels, "the data must have from 1 to ", kMaxChannels,
          " channels, not ", channel_count());
  require(points() >= 2, "a path needs at least 2 points, not ", points());
  const TimeGrid checked(times);
  require(paths() >= 1 && (!offsets.empty() || paths() * path_size() == std::ssize(values)), values.size(),
          " values do not make paths of ", points(), " points and ", channel_count(), " channels");
  require(std::ssize(label_names) <= kMaxLabels, "there are ", label_names.size(), " labels, and the limit is ",
          kMaxLabels);
  require(std::ssize(labels) == (label_names.empty() ? 0 : paths()) &&
              std::ranges::all_of(labels, [&](Index label) { return label >= 0 && label < std::ssize(label_names); }),
          "with label names, each path needs the index of one");
  require(first_rows.empty() || std::ssize(first_rows) == paths(), "first_rows must have one entry for each path");
  require(std::ranges::all_of(
              offsets, [&](Index row) { return row >= 0 && row <= std::ssize(values) / channel_count() - points(); }),
          "a path's offset lies outside the values");
  require(last_values.empty() || last_values.size() == std::max<std::size_t>(1, label_names.size()) * channels.size(),
          "last_values must have one entry for each label and channel");
  require(context >= 0 && context < points(), "a context of ", context, " points leaves nothing of paths of ",
          points());
  require(std::ssize(condition_names) <= kMaxChannels && conditions.size() == paths() * condition_names.size(),
          "each path needs a value for each condition, of which there may be ", kMaxChannels);
  for (std::size_t i = 0; i < conditions.size(); ++i) {
    require(!(std::abs(conditions[i]) > 1e37), "the condition '", condition_names[i % condition_names.size()],
            "' has no finite value for path ", i / condition_names.size());
  }
  std::vector<bool> seen(channels.size());
  for (Index i = 0; i < std::ssize(values); ++i) {
    const Index channel = i % channel_count();
    if (std::abs(values[i]) > 1e37) {
      const Index row = i / channel_count();
      throw std::invalid_argument(message(
          "channel '", channels[channel], "' is ", values[i], " at ",
          offsets.empty() ? message("point ", row % points(), " of path ", row / points()) : message("row ", row),
          "; values must be within 1e37, or NaN for a gap"));
    }
    if (!std::isnan(values[i])) seen[channel] = true;
  }
  for (Index channel = 0; channel < channel_count(); ++channel) {
    require(seen[channel], "channel '", channels[channel], "' has no values, only gaps");
  }
}

std::vector<Index> untrained_labels(const Dataset& data, const Split& split) {
  if (data.labels.empty()) return {};
  std::vector<bool> trained(data.label_names.size());
  for (const Index path : split.train) trained.at(data.labels[path]) = true;
  std::vector<Index> untrained;
  for (Index label = 0; label < std::ssize(trained); ++label) {
    if (!trained[label]) untrained.push_back(label);
  }
  return untrained;
}

Split split_dataset(const Dataset& data) {
  constexpr std::size_t kFewestHeldOut = 4;
  const Index window = data.points();
  const Index rows = data.first_rows.empty() ? 0 : *std::ranges::max_element(data.first_rows) + window;
  // Overlapping windows lose a window's length at each boundary, so their blocks are long. Series too short to divide
  // are dealt out whole.
  const bool overlaps = data.overlaps();
  const Index block = overlaps ? std::max(window, rows / (10 * std::clamp<Index>(rows / (80 * window), 1, 4))) : window;
  const bool by_rows = rows >= 10 * block;
  Split split;
  Index series = -1;
  for (Index path = 0; path < data.paths(); ++path) {
    if (by_rows) {
      std::vector<Index>& part = part_of(split, data.first_rows[path] / block);
      const bool aligned = !overlaps || &part == &part_of(split, (data.first_rows[path] + window - 1) / block);
      if (aligned) part.push_back(path);
      continue;
    }
    if (path == 0 || data.first_rows.empty() || data.first_rows[path] <= data.first_rows[path - 1]) ++series;
    // The shift from one ten to the next keeps a period in the paths' order from favouring any part.
    part_of(split, series + series / 10).push_back(path);
  }

  if (const std::vector<Index> rare = untrained_labels(data, split); !rare.empty()) {
    const auto is_rare = [&](Index path) { return std::ranges::binary_search(rare, data.labels[path]); };
    std::erase_if(split.validation, is_rare);
    std::erase_if(split.test, is_rare);
    for (Index path = 0; path < data.paths(); ++path) {
      if (is_rare(path)) split.train.push_back(path);
    }
    std::ranges::sort(split.train);
  }
  if (std::min({split.train.size(), split.validation.size(), split.test.size()}) >= kFewestHeldOut) return split;
  split = {std::vector<Index>(data.paths())};
  std::iota(split.train.begin(), split.train.end(), 0);
  return split;
}

std::string fingerprint(const Dataset& data, const Split& split) {
  std::uint64_t hash = 0;
  const auto mix = [&](const auto& items) {
    for (const auto item : items) {
      // Gaps come with various bit patterns.
      const double number = std::isnan(static_cast<double>(item)) ? HUGE_VAL : static_cast<double>(item);
      hash = std::rotl(hash ^ std::bit_cast<std::uint64_t>(number), 29) * 0x9E3779B97F4A7C15;
    }
  };
  const auto add = [&](const auto& items) {
    hash = split_seed(hash, items.size());
    mix(items);
  };
  hash = split_seed(hash, data.paths() * data.path_size());
  for (Index path = 0; path < data.paths(); ++path) mix(data.values_of(path));
  add(data.times);
  for (const auto* indices : {&data.labels, &split.train, &split.validation}) add(*indices);
  for (const auto* names : {&data.channels, &data.label_names}) {
    for (const std::string& name : *names) add(std::vector<unsigned char>(name.begin(), name.end()));
  }
  if (data.context > 0) add(std::array{data.context});
  if (!data.conditions.empty()) add(data.conditions);
  return message(std::hex, hash);
}

Split split_at(std::span<const double> begins, std::span<const double> ends, double time) {
  Split split;
  std::vector<Index> later;
  for (Index path = 0; path < std::ssize(begins); ++path) {
    if (ends[path] < time) split.train.push_back(path);
    if (begins[path] >= time) later.push_back(path);
  }
  require(split.train.size() >= 2 && later.size() >= 4, "the split leaves ", split.train.size(),
          " paths before it and ", later.size(), " after it, and it needs 2 and 4");
  std::vector<double> later_begins;
  for (const Index path : later) later_begins.push_back(begins[path]);
  std::ranges::sort(later_begins);
  const double middle = later_begins[later_begins.size() / 2];
  for (const Index path : later) {
    if (ends[path] < middle) split.validation.push_back(path);
    if (begins[path] >= middle) split.test.push_back(path);
  }
  if (split.validation.size() < 2) split = {split.train, {}, later};
  return split;
}

}  // namespace fusde
