#include <fusde/gan/dataset.hpp>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include <fusde/core/error.hpp>
#include <fusde/sde/time_grid.hpp>

namespace fusde {
namespace {

std::vector<double> counting(Index points) {
  std::vector<double> times(points);
  std::iota(times.begin(), times.end(), 0.0);
  return times;
}

// Blocks are dealt out in tens, so each part sees the whole span of the data.
std::vector<Index>& part_of(Split& split, Index block) {
  return block % 10 == 8 ? split.validation : block % 10 == 9 ? split.test : split.train;
}

}  // namespace

Dataset Dataset::from_array(const Array& paths) {
  const Shape& shape = paths.shape();
  require((shape.size() == 2 || shape.size() == 3) && shape.count() > 0,
          "paths must have the shape [paths, points, channels] or [paths, points], not ", shape);
  const Index channel_count = shape.size() == 3 ? shape[2] : 1;
  require(channel_count <= kMaxChannels, "shape ", shape, " has ", channel_count, " channels, and the limit is ",
          kMaxChannels, "; the axes must be [paths, points, channels]");
  Dataset data{.times = counting(shape[1]), .values = paths.values<double>()};
  for (Index channel = 0; channel < channel_count; ++channel) data.channels.push_back(message('x', channel));
  return data;
}

Dataset Dataset::subset(std::span<const Index> chosen) const {
  Dataset result{.channels = channels, .times = times, .label_names = label_names};
  result.values.reserve(chosen.size() * path_size());
  for (const Index path : chosen) {
    require(path >= 0 && path < paths(), "path ", path, " is not among the ", paths());
    const auto first = values.begin() + path * path_size();
    result.values.insert(result.values.end(), first, first + path_size());
    if (!labels.empty()) result.labels.push_back(labels[path]);
    if (!first_rows.empty()) result.first_rows.push_back(first_rows[path]);
  }
  return result;
}

Dataset Dataset::thinned(Index count) const {
  std::vector<Index> chosen(std::min(count, paths()));
  for (Index i = 0; i < std::ssize(chosen); ++i) chosen[i] = i * paths() / std::ssize(chosen);
  return subset(chosen);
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
  require(paths() >= 1 && paths() * path_size() == std::ssize(values), values.size(), " values do not make paths of ",
          points(), " points and ", channel_count(), " channels");
  require(std::ssize(label_names) <= kMaxLabels, "there are ", label_names.size(), " labels, and the limit is ",
          kMaxLabels);
  require(std::ssize(labels) == (label_names.empty() ? 0 : paths()) &&
              std::ranges::all_of(labels, [&](Index label) { return label >= 0 && label < std::ssize(label_names); }),
          "with label names, each path needs the index of one");
  require(first_rows.empty() || std::ssize(first_rows) == paths(), "first_rows must have one entry for each path");
  std::vector<bool> seen(channels.size());
  for (Index i = 0; i < std::ssize(values); ++i) {
    const Index channel = i % channel_count();
    require(!(std::abs(values[i]) > 1e37), "channel '", channels[channel], "' is ", values[i], " at point ",
            i / channel_count() % points(), " of path ", i / path_size(),
            "; values must be within 1e37, or NaN for a gap");
    if (!std::isnan(values[i])) seen[channel] = true;
  }
  for (Index channel = 0; channel < channel_count(); ++channel) {
    require(seen[channel], "channel '", channels[channel], "' has no values, only gaps");
  }
}

Windows cut_windows(std::span<const Series> series, std::vector<std::string> channels,
                    std::vector<std::string> label_names, Index window, Index stride) {
  require(window >= 2 && stride >= 1, "a window needs at least 2 rows, and a stride at least 1");
  require(!channels.empty(), "there are no channels");
  const Index width = std::ssize(channels);
  Index longest = 0;
  double total = 0;
  for (const Series& one : series) {
    const Index rows = std::ssize(one.values) / width;
    longest = std::max(longest, rows);
    const Index count = rows < window ? 0 : (rows - window) / stride + 1;
    total += static_cast<double>(count) * static_cast<double>(window) * static_cast<double>(width);
  }
  require(longest >= window, "a window of ", window, " rows is longer than the longest series, which has ", longest);
  require(total <= kMaxDatasetValues, "the windows would hold ", total,
          " values, and the limit is 2^30; use a longer stride");

  Windows result{{.channels = std::move(channels), .times = counting(window), .label_names = std::move(label_names)}};
  Dataset& data = result.data;
  data.values.reserve(static_cast<std::size_t>(total));
  for (const Series& one : series) {
    const Index rows = std::ssize(one.values) / width;
    Index covered = 0;
    for (Index row = 0; row <= rows - window; row += std::min(stride, rows)) {
      const auto values = std::span(one.values).subspan(row * width, window * width);
      covered = row + window;
      if (2 * std::ranges::count_if(values, [](double value) { return std::isnan(value); }) > std::ssize(values)) {
        ++result.dropped;
        continue;
      }
      data.values.insert(data.values.end(), values.begin(), values.end());
      data.first_rows.push_back(row);
      if (one.label >= 0) data.labels.push_back(one.label);
    }
    result.leftover_rows += rows - covered;
  }
  require(data.paths() > 0, "all ", result.dropped, " windows are more than half gaps");
  return result;
}

Split split_dataset(const Dataset& data) {
  constexpr std::size_t kFewestHeldOut = 4;
  const Index window = data.points();
  const Index rows = data.first_rows.empty() ? 0 : *std::ranges::max_element(data.first_rows) + window;
  // Overlapping windows lose a window's length at each boundary, so their blocks are long. Series too short to divide
  // are dealt out whole.
  const Index block =
      data.overlaps() ? std::max(window, rows / (10 * std::clamp<Index>(rows / (80 * window), 1, 4))) : window;
  const bool by_rows = rows >= 10 * block;
  Split split;
  Index series = -1;
  for (Index path = 0; path < data.paths(); ++path) {
    if (by_rows) {
      std::vector<Index>& part = part_of(split, data.first_rows[path] / block);
      if (&part == &part_of(split, (data.first_rows[path] + window - 1) / block)) part.push_back(path);
      continue;
    }
    if (path == 0 || data.first_rows.empty() || data.first_rows[path] <= data.first_rows[path - 1]) ++series;
    // The shift from one ten to the next keeps a period in the paths' order from favouring any part.
    part_of(split, series + series / 10).push_back(path);
  }

  std::vector<bool> trained(data.label_names.size());
  for (const Index path : split.train) {
    if (!data.labels.empty()) trained[data.labels[path]] = true;
  }
  const bool all_labels_trained = std::ranges::all_of(data.labels, [&](Index label) { return trained[label]; });
  if (all_labels_trained &&
      std::min({split.train.size(), split.validation.size(), split.test.size()}) >= kFewestHeldOut)
    return split;
  split = {std::vector<Index>(data.paths())};
  std::iota(split.train.begin(), split.train.end(), 0);
  return split;
}

}  // namespace fusde
