#include <fusde/gan/scaling.hpp>

#include <algorithm>
#include <cmath>
#include <limits>

#include <fusde/core/error.hpp>

#include <fusde/gan/running_moments.hpp>

namespace fusde {
namespace {

// Windows are modelled from their starts when their levels spread this many times more than they move.
constexpr double kWanderingRatio = 4;
constexpr double kKneeDeviations = 0.25;

struct Spread {
  RunningMoments levels;
  RunningMoments moves;  // since each path's start
};

Spread spread_of(const Dataset& data, Index channel, Warp warp, double knee = 1) {
  const ChannelScaling level{.warp = warp, .knee = knee};
  Spread spread;
  for (Index path = 0; path < data.paths(); ++path) {
    const double first = level.to_model(first_value(data, path, channel), 0);
    for (Index point = 0; point < data.points(); ++point) {
      const double value = level.to_model(data.at(path, point, channel), 0);
      spread.levels.add(value);
      spread.moves.add(value - first);
    }
  }
  return spread;
}

ChannelScaling choose(const Dataset& data, Index channel, Transform transform) {
  ChannelScaling result{.name = data.channels[channel]};
  double lowest = std::numeric_limits<double>::infinity();
  RunningMoments starts;
  for (Index path = 0; path < data.paths(); ++path) {
    starts.add(data.at(path, 0, channel));
    for (Index point = 0; point < data.points(); ++point) {
      if (std::isnan(data.at(path, point, channel))) continue;
      result.start = data.at(path, point, channel);
      lowest = std::min(lowest, result.start);
    }
  }
  const bool constant_start = starts.count() > 1 && starts.deviation() == 0;
  if (constant_start) {
    result.start = starts.mean();
  } else if (!data.last_values.empty()) {
    result.start = data.last_values[channel];
  }

  const bool automatic = transform == Transform::kAuto;
  if (automatic ? lowest > 0 : transform == Transform::kLog || transform == Transform::kLogRelative)
    result.warp = Warp::kLog;
  require(result.warp == Warp::kNone || lowest > 0, "channel '", result.name, "' has the value ", lowest,
          ", which has no logarithm");
  Spread spread = spread_of(data, channel, result.warp);
  const bool wanders =
      !data.first_rows.empty() && spread.levels.deviation() > kWanderingRatio * spread.moves.root_mean_square();
  result.anchored = automatic ? constant_start || wanders || spread.levels.deviation() == 0
                              : transform == Transform::kRelative || transform == Transform::kLogRelative;
  if (automatic && result.warp == Warp::kLog && !result.anchored) {
    result.warp = Warp::kSoftplus;
    result.knee = kKneeDeviations * spread_of(data, channel, Warp::kNone).levels.deviation();
    spread = spread_of(data, channel, result.warp, result.knee);
  }
  result.shift = result.anchored ? 0 : spread.levels.mean();
  result.scale = result.anchored ? spread.moves.root_mean_square() : spread.levels.deviation();
  return result;
}

double warped(const ChannelScaling& scaling, double x) {
  if (scaling.warp == Warp::kSoftplus) return x / scaling.knee + std::log(-std::expm1(-x / scaling.knee));
  return scaling.warp == Warp::kLog ? std::log(x) : x;
}

}  // namespace

double ChannelScaling::to_model(double value, double first) const {
  if (scale == 0) return 0 * value;
  return (warped(*this, value) - (anchored ? warped(*this, first) : shift)) / scale;
}

double ChannelScaling::to_data(double value, double first) const {
  if (anchored && scale * value == 0) return first;
  if (anchored && warp == Warp::kLog) return first * std::exp(scale * value);
  const double y = (anchored ? warped(*this, first) : shift) + scale * value;
  if (warp == Warp::kSoftplus) return knee * (std::max(y, 0.0) + std::log1p(std::exp(-std::abs(y))));
  return warp == Warp::kLog ? std::exp(y) : y;
}

float ChannelScaling::to_sample(float value, double first) const {
  const auto result = static_cast<float>(to_data(value, first));
  return warp == Warp::kNone ? result : std::max(result, std::numeric_limits<float>::min());
}

void ChannelScaling::to_samples(std::span<float> values, Index stride, float anchor, double first) const {
  for (Index i = 0; i < std::ssize(values); i += stride) values[i] = to_sample(values[i] - anchor, first);
}

void choose_starts(const std::vector<ChannelScaling>& channels, std::span<const double> given,
                   std::span<double> starts) {
  const auto anchored = std::ranges::count_if(channels, &ChannelScaling::anchored);
  require(given.empty() || anchored > 0,
          "this model draws its own starts; to set them, train with a relative transform");
  require(given.empty() || std::ssize(given) == anchored, "the model takes ", anchored, " start values, not ",
          given.size());
  auto next = given.begin();
  for (std::size_t i = 0; i < channels.size(); ++i) {
    starts[i] = channels[i].anchored && !given.empty() ? *next++ : channels[i].start;
    require(std::isfinite(starts[i]) && (channels[i].warp == Warp::kNone || starts[i] > 0), "channel '",
            channels[i].name, "' cannot start at ", starts[i]);
  }
}

double first_value(const Dataset& data, Index path, Index channel) {
  Index point = 0;
  while (point + 1 < data.points() && std::isnan(data.at(path, point, channel))) ++point;
  return data.at(path, point, channel);
}

std::vector<ChannelScaling> choose_scaling(const Dataset& data, Transform transform) {
  std::vector<ChannelScaling> scaling;
  for (Index channel = 0; channel < data.channel_count(); ++channel)
    scaling.push_back(choose(data, channel, transform));
  return scaling;
}

Dataset scaled(Dataset data, const std::vector<ChannelScaling>& scaling) {
  require(std::ssize(scaling) == data.channel_count(), "the data has ", data.channel_count(), " channels, not ",
          scaling.size());
  for (Index path = 0; path < data.paths(); ++path) {
    for (Index channel = 0; channel < data.channel_count(); ++channel) {
      const double first = first_value(data, path, channel);
      for (Index point = 0; point < data.points(); ++point) {
        double& value = data.at(path, point, channel);
        require(!(scaling[channel].warp != Warp::kNone && value <= 0), "channel '", data.channels[channel],
                "' is modelled as positive, but has the value ", value);
        value = scaling[channel].to_model(value, first);
      }
    }
  }
  return data;
}

}  // namespace fusde
