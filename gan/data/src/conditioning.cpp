#include <fusde/gan/conditioning.hpp>

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <tuple>

#include <fusde/core/error.hpp>
#include <fusde/gan/anonymous.hpp>
#include <fusde/gan/running_moments.hpp>

namespace fusde {
namespace {

constexpr double kUnknown = std::numeric_limits<double>::quiet_NaN();

// The spans are 1, 2, 4, ... steps, and last the whole context.
Index span_count(Index context) {
  return context < 2 ? 0 : 1 + static_cast<Index>(std::bit_width(static_cast<std::uint64_t>(context - 2)));
}

// Of the point `back` steps before the last.
double own_before(std::span<const Channel> channels, Index channel, std::span<const double> points, Index back) {
  return own_value(channels, channel, points.last((back + 1) * channels.size()).first(channels.size()));
}

// The level, then for each span the change over it and its roughness.
double* measure_channel(std::span<const Channel> channels, Index channel, std::span<const double> points, double* out) {
  const Index context = std::ssize(points) / std::ssize(channels);
  const double level = *out++ = channels[channel].warped(last_own_value(channels, channel, points));
  double oldest = kUnknown;
  double squares = 0;
  Index steps = 0;
  for (Index back = 0, seen = -1; back < context; ++back) {
    if (const double value = channels[channel].warped(own_before(channels, channel, points, back));
        !std::isnan(value)) {
      if (seen >= 0) {
        squares += (value - oldest) * (value - oldest);
        steps += back - seen;
      }
      oldest = value;
      seen = back;
    }
    if (back == 0 || (back + 1 < context && !std::has_single_bit(static_cast<std::uint64_t>(back)))) continue;
    *out++ = steps > 0 ? level - oldest : kUnknown;
    *out++ = steps > 0 ? std::sqrt(std::sqrt(squares / static_cast<double>(steps))) : kUnknown;
  }
  return out;
}

}  // namespace

double last_own_value(std::span<const Channel> channels, Index channel, std::span<const double> points) {
  double value = kUnknown;
  for (Index back = 0; std::isnan(value) && back < std::ssize(points) / std::ssize(channels); ++back)
    value = own_before(channels, channel, points, back);
  return value;
}

double last_value(std::span<const double> points, Index channels, Index channel) {
  for (Index at = std::ssize(points) - channels + channel; at >= 0; at -= channels) {
    if (!std::isnan(points[at])) return points[at];
  }
  return kUnknown;
}

Conditioning Conditioning::fit(std::span<const Channel> channels, const Dataset& data, std::span<const Index> train,
                               const std::vector<bool>& wandering) {
  // Enough for the histories' moments. Conditions are cheap, and their range must be whole.
  constexpr Index kMostHistories = 1 << 14;
  Conditioning result{data.condition_names, data.context};
  std::vector<double> features(result.feature_count(data.channel_count()));
  std::vector<RunningMoments> moments(features.size());
  for (const Index i : evenly_spaced(features.empty() ? 0 : std::ssize(train), kMostHistories)) {
    result.measure(channels, data.conditions_of(train[i]), data.history_of(train[i]), features);
    for (std::size_t k = 0; k < features.size(); ++k) moments[k].add(features[k]);
  }
  for (const RunningMoments& feature : moments) {
    result.shifts.push_back(feature.mean());
    result.gains.push_back(feature.deviation() > 0 ? 1 / feature.deviation() : 0);
  }
  const Index first = std::ssize(result.names);
  for (Index k = 0; k < first; ++k) {
    double low = result.shifts[k];
    double high = low;
    for (const Index path : train) {
      low = std::fmin(low, data.conditions_of(path)[k]);
      high = std::fmax(high, data.conditions_of(path)[k]);
    }
    if (high > low) {
      std::tie(low, high) = rounded_outwards(low, high);
      result.gains[k] =
          std::min(result.gains[k], 0.99 * kInputBound / std::max(high - result.shifts[k], result.shifts[k] - low));
    }
    result.ranges.push_back({low, high});
  }
  for (Index channel = 0; data.context > 0 && channel < data.channel_count(); ++channel) {
    if (wandering[channel]) result.gains[first + channel * (result.size() - first) / data.channel_count()] = 0;
  }
  return result;
}

std::array<double, 2> Conditioning::limits(Index condition) const {
  return {shifts[condition] - kInputBound / gains[condition], shifts[condition] + kInputBound / gains[condition]};
}

Index Conditioning::feature_count(Index channels) const {
  return std::ssize(names) + (context > 0 ? channels * (1 + 2 * span_count(context)) : 0);
}

void Conditioning::measure(std::span<const Channel> channels, std::span<const double> conditions,
                           std::span<const double> history, std::span<double> features) const {
  double* out = conditions.empty() ? std::fill_n(features.data(), names.size(), kUnknown)
                                   : std::copy(conditions.begin(), conditions.end(), features.data());
  for (Index channel = 0; context > 0 && channel < std::ssize(channels); ++channel)
    out = measure_channel(channels, channel, history.last(context * channels.size()), out);
}

float Conditioning::input(Index feature, double value) const {
  if (std::isnan(value)) return 0;
  return static_cast<float>(std::clamp((value - shifts[feature]) * gains[feature], -kInputBound, kInputBound));
}

void Conditioning::encode(std::span<const Channel> channels, std::span<const double> conditions,
                          std::span<const double> history, std::span<double> features, std::span<float> inputs,
                          std::span<double> starts) const {
  const Index width = std::ssize(channels);
  if (!conditions.empty() && conditions.size() != names.size()) {
    throw std::invalid_argument(message("the model takes ", names.size(), " conditions",
                                        names.empty() ? "" : " (" + join(names) + ")", ", not ", conditions.size()));
  }
  for (Index i = 0; i < std::ssize(conditions); ++i) {
    const auto [low, high] = limits(i);
    require(std::isfinite(conditions[i]) && conditions[i] >= low && conditions[i] <= high, "the condition '", names[i],
            "' is ", conditions[i], ", far outside what training saw; the model takes ", low, " to ", high);
  }
  require(context > 0 || history.empty(), "the model was trained without a context, so it takes no history");
  require(std::ssize(history) % width == 0 && std::ssize(history) >= context * width,
          "the model continues a history of ", context, " or more points of ", width, " channels, and was given ",
          history.size(), " values");
  const std::span<const double> recent = history.last(context * width);
  for (Index i = 0; i < std::ssize(recent); ++i) {
    const Channel& channel = channels[i % width];
    require(channel.takes(recent[i]), "channel '", channel.name, "' cannot have the value ", recent[i],
            " in a history");
  }
  for (Index channel = 0; context > 0 && channel < width; ++channel) {
    starts[channel] = channels[channel].relation == Relation::kCopy ? 0 : last_own_value(channels, channel, recent);
    require(!std::isnan(starts[channel]), "channel '", channels[channel].name, "' has only gaps in the last ", context,
            " points of the history");
  }
  measure(channels, conditions, history, features);
  for (Index i = 0; i < size(); ++i) inputs[i] = input(i, features[i]);
}

}  // namespace fusde
