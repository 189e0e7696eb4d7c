#include <fusde/gan/scaling.hpp>

#include <cmath>
#include <limits>

#include <fusde/core/error.hpp>

#include "running_moments.hpp"

namespace fusde {
namespace {

// Windows are modelled from their starts when their levels spread this many times more than they move.
constexpr double kWanderingRatio = 4;

template <class Visit>
void for_each_value(const Dataset& data, Index channel, const Visit& visit) {
  for (Index path = 0; path < data.paths(); ++path) {
    const double first = first_value(data, path, channel);
    for (Index point = 0; point < data.points(); ++point) {
      if (const double value = data.at(path, point, channel); !std::isnan(value)) visit(value, first, point);
    }
  }
}

ChannelScaling choose(const Dataset& data, Index channel, Transform transform) {
  ChannelScaling result{.name = data.channels[channel]};
  double lowest = std::numeric_limits<double>::infinity();
  RunningMoments starts;
  for_each_value(data, channel, [&](double value, double /*first*/, Index point) {
    lowest = std::min(lowest, value);
    if (point == 0) starts.add(value);
    result.start = value;
  });
  const bool automatic = transform == Transform::kAuto;
  result.logarithm = automatic ? lowest > 0 : transform == Transform::kLog || transform == Transform::kLogRelative;
  require(!result.logarithm || lowest > 0, "channel '", result.name, "' has the value ", lowest,
          ", which has no logarithm");

  RunningMoments levels;
  RunningMoments moves;
  const ChannelScaling from_first{.logarithm = result.logarithm, .anchored = true};
  for_each_value(data, channel, [&](double value, double first, Index /*point*/) {
    levels.add(result.to_model(value, first));
    moves.add(from_first.to_model(value, first));
  });
  const bool constant_start = starts.count() == data.paths() && starts.deviation() == 0;
  const bool wanders = !data.first_rows.empty() && levels.deviation() > kWanderingRatio * moves.root_mean_square();
  result.anchored =
      automatic ? constant_start || wanders : transform == Transform::kRelative || transform == Transform::kLogRelative;
  if (constant_start) result.start = starts.mean();
  result.shift = result.anchored ? 0 : levels.mean();
  result.scale = result.anchored ? moves.root_mean_square() : levels.deviation();
  return result;
}

}  // namespace

double ChannelScaling::to_model(double value, double first) const {
  if (scale == 0) return 0 * value;
  if (anchored) return (logarithm ? std::log(value / first) : value - first) / scale;
  return ((logarithm ? std::log(value) : value) - shift) / scale;
}

double ChannelScaling::to_data(double value, double first) const {
  if (anchored) return logarithm ? first * std::exp(scale * value) : first + scale * value;
  return logarithm ? std::exp(shift + scale * value) : shift + scale * value;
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
        require(!(scaling[channel].logarithm && value <= 0), "channel '", data.channels[channel],
                "' is modelled by its logarithm, but has the value ", value);
        value = scaling[channel].to_model(value, first);
      }
    }
  }
  return data;
}

}  // namespace fusde
