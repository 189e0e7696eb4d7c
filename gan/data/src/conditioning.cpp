#include <fusde/gan/conditioning.hpp>

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

#include <fusde/core/error.hpp>

namespace fusde {
namespace {

constexpr double kUnknown = std::numeric_limits<double>::quiet_NaN();
constexpr double kInputBound = 5;  // standard deviations; the networks have seen nothing beyond

// The spans are 1, 2, 4, ... steps, and last the whole context.
Index span_count(Index context) {
  return context < 2 ? 0 : 1 + static_cast<Index>(std::bit_width(static_cast<std::uint64_t>(context - 2)));
}

// The level, then for each span the change over it and its roughness.
double* measure_channel(const ChannelScaling& scaling, std::span<const double> points, Index channels, Index channel,
                        double* out) {
  const Index context = std::ssize(points) / channels;
  const ChannelScaling warp{.warp = scaling.warp, .knee = scaling.knee};
  const double level = *out++ = warp.to_model(last_value(points, channels, channel), 0);
  double oldest = kUnknown;
  double squares = 0;
  Index steps = 0;
  for (Index back = 0, seen = -1; back < context; ++back) {
    if (const double value = warp.to_model(points[(context - 1 - back) * channels + channel], 0); !std::isnan(value)) {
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

double last_value(std::span<const double> points, Index channels, Index channel) {
  for (Index at = std::ssize(points) - channels + channel; at >= 0; at -= channels) {
    if (!std::isnan(points[at])) return points[at];
  }
  return kUnknown;
}

Index Conditioning::feature_count(Index channels) const {
  return std::ssize(names) + (context > 0 ? channels * (1 + 2 * span_count(context)) : 0);
}

void Conditioning::measure(std::span<const ChannelScaling> channels, std::span<const double> conditions,
                           std::span<const double> history, std::span<double> features) const {
  double* out = std::copy(conditions.begin(), conditions.end(), features.data());
  for (Index channel = 0; context > 0 && channel < std::ssize(channels); ++channel)
    out =
        measure_channel(channels[channel], history.last(context * channels.size()), std::ssize(channels), channel, out);
}

float Conditioning::input(Index feature, double value) const {
  if (std::isnan(value)) return 0;
  return static_cast<float>(std::clamp((value - shifts[feature]) * gains[feature], -kInputBound, kInputBound));
}

void Conditioning::encode(std::span<const ChannelScaling> channels, std::span<const double> conditions,
                          std::span<const double> history, std::span<double> features, std::span<float> inputs,
                          std::span<double> starts) const {
  const Index width = std::ssize(channels);
  if (conditions.size() != names.size()) {
    throw std::invalid_argument(message("the model takes ", names.size(), " conditions",
                                        names.empty() ? "" : " (" + join(names) + ")", ", not ", conditions.size()));
  }
  require(std::ranges::all_of(conditions, [](double value) { return std::isfinite(value); }),
          "a condition is not finite");
  require(context > 0 || history.empty(), "the model was trained without a context, so it takes no history");
  require(std::ssize(history) % width == 0 && std::ssize(history) >= context * width,
          "the model continues a history of ", context, " or more points of ", width, " channels, and was given ",
          history.size(), " values");
  const std::span<const double> recent = history.last(context * width);
  for (Index i = 0; i < std::ssize(recent); ++i) {
    const ChannelScaling& channel = channels[i % width];
    require(!std::isinf(recent[i]) && !(channel.warp != Warp::kNone && recent[i] <= 0), "channel '", channel.name,
            "' cannot have the value ", recent[i], " in a history");
  }
  for (Index channel = 0; context > 0 && channel < width; ++channel) {
    starts[channel] = last_value(recent, width, channel);
    require(!std::isnan(starts[channel]), "channel '", channels[channel].name, "' has only gaps in the last ", context,
            " points of the history");
  }
  measure(channels, conditions, history, features);
  for (Index i = 0; i < size(); ++i) inputs[i] = input(i, features[i]);
}

}  // namespace fusde
