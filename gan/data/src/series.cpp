#include <fusde/gan/series.hpp>

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

#include <fusde/core/error.hpp>

namespace fusde {
namespace {

constexpr double kGap = std::numeric_limits<double>::quiet_NaN();

// Copies each row to the point that `locate` gives its time since the start. Returns how many were displaced.
template <class Locate>
Index place_rows(const Series& series, Index channels, double* to, const Locate& locate) {
  Index displaced = 0;
  Index previous = -1;
  for (Index row = 0; row < std::ssize(series.values) / channels; ++row) {
    const Index point = series.times.empty() ? row : locate(series.times[row] - series.times.front());
    if (std::exchange(previous, point) == point) ++displaced;
    for (Index channel = 0; channel < channels; ++channel) {
      if (const double value = series.values[row * channels + channel]; !std::isnan(value))
        to[point * channels + channel] = value;
    }
  }
  return displaced;
}

}  // namespace

Gridding put_on_even_steps(std::span<Series> series, Index channels) {
  std::vector<double> steps;
  double span = 0;
  for (const Series& one : series) {
    require(!one.times.empty(), "a series has no times");
    span += one.times.back() - one.times.front();
    for (std::size_t row = 1; row < one.times.size(); ++row) {
      if (one.times[row] > one.times[row - 1]) steps.push_back(one.times[row] - one.times[row - 1]);
    }
  }
  require(!steps.empty(), "the time never advances");
  std::ranges::nth_element(steps, steps.begin() + std::ssize(steps) / 2);
  Gridding gridding{steps[steps.size() / 2]};
  require(span / gridding.step <= std::min(100.0 * static_cast<double>(steps.size()),
                                           static_cast<double>(kMaxDatasetValues) / static_cast<double>(channels)),
          "the times are too uneven for a grid: at their median step of ", gridding.step, " it would need ",
          span / gridding.step, " points for ", steps.size(), " rows; count rows as equal steps instead");
  for (Series& one : series) {
    const auto locate = [&](double elapsed) { return static_cast<Index>(std::llround(elapsed / gridding.step)); };
    const Index points = locate(one.times.back() - one.times.front()) + 1;
    Series even{std::vector(points * channels, kGap), one.label, counting_times(points)};
    for (double& time : even.times) time = one.times.front() + time * gridding.step;
    gridding.displaced += place_rows(one, channels, even.values.data(), locate);
    one = std::move(even);
  }
  return gridding;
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

  Windows result{
      {.channels = std::move(channels), .times = counting_times(window), .label_names = std::move(label_names)}};
  Dataset& data = result.data;
  data.last_values.resize(std::max<Index>(1, std::ssize(data.label_names)) * width, kGap);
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
      result.series.push_back(&one - series.data());
      if (one.label >= 0) data.labels.push_back(one.label);
    }
    result.leftover_rows += rows - covered;
    for (Index i = 0; i < rows * width; ++i) {
      if (!std::isnan(one.values[i]))
        data.last_values[std::max<Index>(0, one.label) * width + i % width] = one.values[i];
    }
  }
  require(data.paths() > 0, "all ", result.dropped, " windows are more than half gaps");
  return result;
}

Panel make_panel(std::span<const Series> series, std::vector<std::string> channels,
                 std::vector<std::string> label_names) {
  require(!channels.empty(), "there are no channels");
  const Index width = std::ssize(channels);
  Index longest = 0;
  std::vector<double> times;
  for (const Series& one : series) {
    require(one.times.empty() == series.front().times.empty(), "some series have times and others do not");
    longest = std::max(longest, std::ssize(one.values) / width);
    for (const double time : one.times) times.push_back(time - one.times.front());
  }
  std::ranges::sort(times);
  times.erase(std::unique(times.begin(), times.end()), times.end());
  Panel panel;
  if (const Index most = std::max<Index>(128, 4 * longest); std::ssize(times) > most) {
    panel.gridding.step = times.back() / static_cast<double>(most - 1);
    times = counting_times(most);
    for (double& time : times) time *= panel.gridding.step;
  }
  if (times.empty()) times = counting_times(longest);
  const Shape shape{std::ssize(series), std::ssize(times), width};
  require(shape.count() <= kMaxDatasetValues, "paths of shape ", shape, " are past the limit of 2^30 values");

  Dataset& data = panel.data = {std::move(channels), times, std::vector(shape.count(), kGap), std::move(label_names)};
  const auto locate = [&](double elapsed) -> Index {
    if (panel.gridding.step > 0) return std::llround(elapsed / panel.gridding.step);
    return std::ranges::lower_bound(times, elapsed) - times.begin();
  };
  for (Index path = 0; path < std::ssize(series); ++path) {
    panel.gridding.displaced += place_rows(series[path], width, &data.at(path, 0, 0), locate);
    if (series[path].label >= 0) data.labels.push_back(series[path].label);
  }
  return panel;
}

}  // namespace fusde
