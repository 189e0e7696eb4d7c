#include <fusde/gan/bands.hpp>

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>

#include <fusde/gan/anonymous.hpp>

namespace fusde {
namespace {

// A value gets a band if it has this share and this count. Rarer ones could be one record's.
constexpr Index kRowsForEachRepeat = 200;
constexpr Index kFewestRepeats = 10;
constexpr double kKnotSpacing = 0.25;
// Squeezing an open tail to a normal one would magnify the networks' errors there.
constexpr double kOpenTail = 0.1;

// The mean of a standard normal above `level`.
double mean_above(double level) {
  return std::exp(-level * level / 2) * std::numbers::inv_sqrtpi / std::numbers::sqrt2 / normal_probability(-level);
}

class BandFitter {
 public:
  BandFitter(std::span<const double> sorted, double step) : sorted_(sorted), count_(std::ssize(sorted)), step_(step) {
    for (Index first = 0, end = 0; first < count_; first = end) {
      end = std::upper_bound(sorted.begin() + first, sorted.end(), sorted[first]) - sorted.begin();
      if (end - first >= std::max(kFewestRepeats, count_ / kRowsForEachRepeat)) repeats_.emplace_back(first, end);
    }
  }

  Bands fit(double lower, double upper) {
    const auto tail = static_cast<Index>(kOpenTail * static_cast<double>(count_));
    Index first = std::isinf(lower) ? tail : 0;
    Index end = count_ - (std::isinf(upper) ? tail : 0);
    if (!repeats_.empty()) {
      first = std::min(first, repeats_.front().first);
      end = std::max(end, repeats_.back().second);
    }
    const bool repeat_first = !repeats_.empty() && repeats_.front().first == first;
    const bool repeat_last = !repeats_.empty() && repeats_.back().second == end;
    const double low = repeat_first ? sorted_[first] : first > 0 || std::isinf(lower) ? near(first) : lower;
    const double high = repeat_last ? sorted_[end - 1] : end < count_ || std::isinf(upper) ? near(end - 1) : upper;

    if (first == 0 && repeat_first) {
      const double edge = level(repeats_.front().second);
      add(-2 * mean_above(-edge) - edge, low);
    } else {
      const double beyond = low - (repeat_first ? step_ / 2 : 0);
      add(level(first) - 1, beyond - tail_slope(sorted_.first(first), beyond, -level(first)));
      add(level(first), beyond);
    }
    Index done = first;
    for (const auto& [from, to] : repeats_) {
      add_stretch(done, from, done > first, true);
      if (from > 0) add(level(from), sorted_[from]);
      if (to < count_) add(level(to), sorted_[from]);
      done = to;
    }
    add_stretch(done, end, !repeats_.empty(), false);
    if (end == count_ && repeat_last) {
      const double edge = level(repeats_.back().first);
      add(2 * mean_above(edge) - edge, high);
    } else {
      const double beyond = high + (repeat_last ? step_ / 2 : 0);
      add(level(end), beyond);
      add(level(end) + 1, bands_.values.back() + tail_slope(sorted_.subspan(end), beyond, level(end)));
    }
    return std::move(bands_);
  }

 private:
  double level(Index rank) const {
    const auto all = static_cast<double>(count_);
    return normal_quantile(std::clamp(static_cast<double>(rank), 0.5, all - 0.5) / all);
  }

  double near(Index rank) const { return mean_near(sorted_, rank); }

  // What gives the tail its mean.
  static double tail_slope(std::span<const double> tail, double from, double level) {
    double excess = 0;
    for (const double value : tail) excess += std::abs(value - from) / static_cast<double>(tail.size());
    return excess / (mean_above(level) - level);
  }

  void add(double level, double value) {
    if (!bands_.levels.empty()) {
      level = std::max(level, bands_.levels.back());
      value = std::max(value, bands_.values.back());
    }
    bands_.levels.push_back(level);
    bands_.values.push_back(value);
  }

  // Values that are too rare for bands. They begin half a step from one that has a band, or they would round to it.
  void add_stretch(Index first, Index end, bool after_repeat, bool before_repeat) {
    if (first == end) return;
    if (after_repeat) add(level(first), sorted_[first - 1] + step_ / 2);
    for (int knot = 1; level(first) + (knot + 0.5) * kKnotSpacing < level(end); ++knot) {
      const double at = level(first) + knot * kKnotSpacing;
      const auto rank = static_cast<Index>(normal_probability(at) * static_cast<double>(count_));
      if (rank - first >= kNeighbours / 2 && end - rank > kNeighbours / 2) add(at, near(rank));
    }
    if (before_repeat) add(level(end), sorted_[end] - step_ / 2);
  }

  std::span<const double> sorted_;
  Index count_;
  double step_;
  std::vector<std::pair<Index, Index>> repeats_;  // ranks
  Bands bands_;
};

}  // namespace

double normal_probability(double level) { return std::erfc(-level / std::numbers::sqrt2) / 2; }

// Newton's method converges from zero, since the function bends away from it on either side.
double normal_quantile(double probability) {
  double level = 0;
  for (double change = 1; std::abs(change) > 1e-9; level -= change) {
    change = (normal_probability(level) - probability) * std::exp(level * level / 2) * std::numbers::sqrt2 /
             std::numbers::inv_sqrtpi;
  }
  return level;
}

Bands Bands::fit(std::span<const double> sorted, double step, double lower, double upper) {
  if (sorted.front() == sorted.back()) return {{-1, 1}, {sorted.front(), sorted.front()}};
  return BandFitter(sorted, step).fit(lower, upper);
}

std::pair<double, double> Bands::band_of(double value, double reach) const {
  if (std::isnan(value)) return {value, value};
  if (values[0] == values[1]) value = std::max(value, values.front());
  if (values.end()[-2] == values.back()) value = std::min(value, values.back());
  // `above` is the first knot past the value.
  const auto level_at = [&](double wanted, auto above) {
    const Index piece = std::clamp<Index>(above - values.begin(), 1, std::ssize(values) - 1) - 1;
    const double rise = values[piece + 1] - values[piece];
    if (rise == 0) return above == values.begin() ? levels.front() : levels.back();
    return levels[piece] + (wanted - values[piece]) / rise * (levels[piece + 1] - levels[piece]);
  };
  return {level_at(value - reach, std::ranges::lower_bound(values, value - reach)),
          level_at(value + reach, std::ranges::upper_bound(values, value + reach))};
}

double Bands::middle_of(double value) const {
  const auto [low, high] = band_of(value);
  return (low + high) / 2;
}

bool Bands::valid() const {
  const auto rises = [](const std::vector<double>& knots) {
    return std::ranges::is_sorted(knots) && std::isfinite(std::reduce(knots.begin(), knots.end()));
  };
  return levels.size() >= 2 && levels.size() == values.size() && rises(levels) && rises(values) &&
         levels[0] < levels[1] && levels.end()[-2] < levels.back();
}

}  // namespace fusde
