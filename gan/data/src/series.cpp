#include <fusde/gan/series.hpp>

#include <algorithm>
#include <cmath>
#include <limits>
#include <optional>
#include <utility>

#include <fusde/core/error.hpp>
#include <fusde/core/machine.hpp>

#include "steps.hpp"

namespace fusde {
namespace {

constexpr double kGap = std::numeric_limits<double>::quiet_NaN();

// For each series, each row's time since its start.
using Elapsed = std::vector<std::vector<double>>;

Elapsed elapsed_times(std::span<const Series> series) {
  Elapsed all;
  for (const Series& one : series) {
    for (double& time : all.emplace_back(one.times)) time -= one.times.front();
  }
  return all;
}

std::vector<double> forward_steps(std::span<const Series> series) {
  std::vector<double> steps;
  for (const Series& one : series) append_steps(one.times, steps);
  return steps;
}

// Whole multiples of `unit`, if every step is nearly one.
std::optional<Elapsed> whole_steps(std::span<const Series> series, double unit) {
  Elapsed all;
  for (const Series& one : series) {
    std::vector<double>& elapsed = all.emplace_back(one.times.size());
    double units = 0;
    for (std::size_t row = 1; row < one.times.size(); ++row) {
      const double step = (one.times[row] - one.times[row - 1]) / unit;
      if (step > 0 && !(std::abs(step - std::max(1.0, std::round(step))) <= kStepTolerance)) return std::nullopt;
      units += std::round(step);
      elapsed[row] = units * unit;
    }
  }
  return all;
}

std::vector<double> distinct_times(const Elapsed& all) {
  std::vector<double> times;
  for (const std::vector<double>& elapsed : all) times.insert(times.end(), elapsed.begin(), elapsed.end());
  std::ranges::sort(times);
  times.erase(std::unique(times.begin(), times.end()), times.end());
  return times;
}

// Times that differ only by the rounding of their subtraction, as 0.3 - 0.2 and 0.1 do, become the same.
Elapsed without_rounding(std::span<const Series> series, Elapsed all, std::vector<double> times) {
  double largest = 0;
  for (const Series& one : series)
    largest = std::max({largest, std::abs(one.times.front()), std::abs(one.times.back())});
  const double noise = 4 * std::numeric_limits<double>::epsilon() * largest;
  times.erase(std::unique(times.begin(), times.end(), [&](double kept, double next) { return next - kept <= noise; }),
              times.end());
  for (std::vector<double>& elapsed : all) {
    for (double& time : elapsed) time = *(std::ranges::upper_bound(times, time) - 1);
  }
  return all;
}

struct PanelTimes {
  Elapsed elapsed;
  std::vector<double> grid;

  explicit PanelTimes(Elapsed all) : elapsed(std::move(all)), grid(distinct_times(elapsed)) {}
};

PanelTimes panel_times(std::span<const Series> series, Index longest, bool exact) {
  PanelTimes own(elapsed_times(series));
  if (exact || std::ssize(own.grid) <= std::max<Index>(1, longest)) return own;
  std::vector<double> steps = forward_steps(series);
  // The shortest step is the unit where most rows are followed by a hole.
  for (const double unit : {median_step(steps), std::ranges::min(steps)}) {
    if (std::optional<Elapsed> even = whole_steps(series, nominal_step(unit))) {
      if (PanelTimes fewer(std::move(*even)); fewer.grid.size() < own.grid.size()) return fewer;
    }
  }
  return PanelTimes(without_rounding(series, std::move(own.elapsed), std::move(own.grid)));
}

// Copies each row to the point that `locate` gives it. Returns how many were displaced.
template <class Locate>
Index place_rows(const Series& series, Index channels, double* to, const Locate& locate) {
  Index displaced = 0;
  Index previous = -1;
  for (Index row = 0; row < std::ssize(series.values) / channels; ++row) {
    const Index point = locate(row);
    if (std::exchange(previous, point) == point) ++displaced;
    for (Index channel = 0; channel < channels; ++channel) {
      if (const double value = series.values[row * channels + channel]; !std::isnan(value))
        to[point * channels + channel] = value;
    }
  }
  return displaced;
}

// For each row and the end, how many gaps come before it.
std::vector<Index> gaps_before(const Series& series, Index channels) {
  std::vector<Index> gaps{0};
  for (auto row = series.values.begin(); series.values.end() - row >= channels; row += channels)
    gaps.push_back(gaps.back() + std::count_if(row, row + channels, [](double value) { return std::isnan(value); }));
  return gaps;
}

}  // namespace

Gridding put_on_even_steps(std::span<Series> series, Index channels, bool exact) {
  double span = 0;
  for (const Series& one : series) {
    require(!one.times.empty(), "a series has no times");
    span += one.times.back() - one.times.front();
  }
  std::vector<double> steps = forward_steps(series);
  require(!steps.empty(), "the time never advances");
  Gridding gridding{median_step(steps)};
  std::optional<Elapsed> whole = exact ? std::nullopt : whole_steps(series, nominal_step(gridding.step));
  const bool nearly_even = whole.has_value();
  if (nearly_even) gridding.step = nominal_step(gridding.step);
  require(span / gridding.step <= std::min(100.0 * static_cast<double>(steps.size()),
                                           static_cast<double>(kMaxDatasetValues) / static_cast<double>(channels)),
          "the times are too uneven for a grid: at their median step of ", gridding.step, " it would need ",
          span / gridding.step, " points for ", steps.size(), " rows; count rows as equal steps instead");
  const Elapsed elapsed = whole ? std::move(*whole) : elapsed_times(series);
  for (std::size_t i = 0; i < series.size(); ++i) {
    Series& one = series[i];
    const auto locate = [&](Index row) { return static_cast<Index>(std::llround(elapsed[i][row] / gridding.step)); };
    const Index points = locate(std::ssize(one.times) - 1) + 1;
    Series even{std::vector(points * channels, kGap), one.label, counting_times(points)};
    for (double& time : even.times) time = one.times.front() + time * gridding.step;
    // A split at the first of a month must find that row at its own date.
    for (Index row = 0; nearly_even && row < std::ssize(one.times); ++row) even.times[locate(row)] = one.times[row];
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
  Index stored = 0;
  double total = 0;
  for (const Series& one : series) {
    const Index rows = std::ssize(one.values) / width;
    longest = std::max(longest, rows);
    const Index count = rows < window ? 0 : (rows - window) / stride + 1;
    stored += count > 0 ? rows * width : 0;
    total += static_cast<double>(count) * static_cast<double>(window) * static_cast<double>(width);
  }
  require(longest >= window, "a window of ", window, " rows is longer than the longest series, which has ", longest);
  require(total <= kMaxDatasetValues, "the windows would hold ", total,
          " values, and the limit is 2^30; use a longer stride");

  Windows result{
      {.channels = std::move(channels), .times = counting_times(window), .label_names = std::move(label_names)}};
  Dataset& data = result.data;
  data.last_values.resize(std::max<Index>(1, std::ssize(data.label_names)) * width, kGap);
  data.values.reserve(stored);
  for (const Series& one : series) {
    const Index rows = std::ssize(one.values) / width;
    const std::vector<Index> gaps = gaps_before(one, width);
    const Index offset = std::ssize(data.values) / width;
    const std::size_t earlier_windows = data.offsets.size();
    Index covered = 0;
    for (Index row = 0; row <= rows - window; row += std::min(stride, rows)) {
      covered = row + window;
      if (2 * (gaps[covered] - gaps[row]) > window * width) {
        ++result.dropped;
        continue;
      }
      data.offsets.push_back(offset + row);
      data.first_rows.push_back(row);
      result.series.push_back(&one - series.data());
      if (one.label >= 0) data.labels.push_back(one.label);
    }
    if (data.offsets.size() > earlier_windows)
      data.values.insert(data.values.end(), one.values.begin(), one.values.begin() + rows * width);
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
                 std::vector<std::string> label_names, bool exact) {
  require(!channels.empty(), "there are no channels");
  const Index width = std::ssize(channels);
  Index longest = 0;
  for (const Series& one : series) {
    require(one.times.empty() == series.front().times.empty(), "some series have times and others do not");
    longest = std::max(longest, std::ssize(one.values) / width);
  }
  PanelTimes placed = panel_times(series, longest, exact);
  std::vector<double>& times = placed.grid;
  Panel panel;
  if (const Index most = std::max<Index>(128, 4 * longest); std::ssize(times) > most) {
    panel.gridding.step = times.back() / static_cast<double>(most - 1);
    times = counting_times(most);
    for (double& time : times) time *= panel.gridding.step;
  }
  if (times.empty()) times = counting_times(longest);
  const Shape shape{std::ssize(series), std::ssize(times), width};
  require(shape.count() <= kMaxDatasetValues, "paths of shape ", shape, " are past the limit of 2^30 values");
  const auto bytes = static_cast<std::size_t>(shape.count()) * sizeof(double);
  require(bytes <= available_bytes(), "paths of shape ", shape, " need ", bytes >> 20,
          " MiB of memory, and this process may have ", available_bytes() >> 20);

  Dataset& data = panel.data = {std::move(channels), times, std::vector(shape.count(), kGap), std::move(label_names)};
  for (Index path = 0; path < std::ssize(series); ++path) {
    const std::vector<double>& elapsed = placed.elapsed[path];
    const auto locate = [&](Index row) -> Index {
      if (elapsed.empty()) return row;
      if (panel.gridding.step > 0) return std::llround(elapsed[row] / panel.gridding.step);
      return std::ranges::lower_bound(times, elapsed[row]) - times.begin();
    };
    panel.gridding.displaced += place_rows(series[path], width, &data.at(path, 0, 0), locate);
    if (series[path].label >= 0) data.labels.push_back(series[path].label);
  }
  return panel;
}

}  // namespace fusde
