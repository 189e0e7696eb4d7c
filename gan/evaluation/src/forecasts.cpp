// Whether a model's bands, given each real path's history, hold that path's future as often as they claim.
#include <algorithm>

#include <fusde/gan/running_moments.hpp>
#include "comparison.hpp"

namespace fusde {
namespace {

// A value from the same law lies between the second lowest and the second highest of 39 exactly 36 times in 40.
constexpr Index kScenarios = 39;
constexpr double kClaimedCoverage = 0.9;
constexpr double kCoverageTolerance = 0.03;
constexpr Index kMostForecasts = 1024;

}  // namespace

SampleOptions sampling_like(const Model& model, const Dataset& real, Index path, Seed seed) {
  SampleOptions options{.seed = seed};
  if (!real.labels.empty() && !model.labels.empty()) options.label = real.label_names[real.labels[path]];
  options.conditions.assign(real.conditions_of(path).begin(), real.conditions_of(path).end());
  options.history.assign(real.history_of(path).begin(), real.history_of(path).end());
  // As in training, a channel with no history is taken from its first value.
  for (Index channel = 0; real.context > 0 && channel < real.channel_count(); ++channel) {
    if (!std::isnan(last_value(options.history, real.channel_count(), channel))) continue;
    const double first = first_value(real, path, channel);
    options.history.end()[channel - real.channel_count()] = std::isnan(first) ? model.channels[channel].start : first;
  }
  return options;
}

std::vector<Metric> forecast_metrics(const Model& model, const Dataset& all, Seed seed) {
  const Dataset real = all.thinned(kMostForecasts);
  const Index width = real.channel_count();
  const Index size = std::ssize(model.times) * width;
  std::vector<RunningMoments> coverage(width);
  for (Index path = 0; path < real.paths(); ++path) {
    const std::vector<float> scenarios =
        model
            .sample({static_cast<std::uint64_t>(path * kScenarios), kScenarios}, sampling_like(model, real, path, seed))
            .values<float>();
    std::vector<RunningMoments> own(width);
    for (Index i = 0; i < size; ++i) {
      const double value = real.at(path, real.context + i / width, i % width);
      Index below = 0;
      for (Index scenario = 0; scenario < kScenarios; ++scenario)
        below += scenarios[scenario * size + i] < value ? 1 : 0;
      if (!std::isnan(value)) own[i % width].add(below >= 2 && below <= kScenarios - 2 ? 1 : 0);
    }
    for (Index channel = 0; channel < width; ++channel) {
      if (own[channel].count() > 0) coverage[channel].add(own[channel].mean());
    }
  }
  // Overlapping futures count for as many as would fit side by side.
  Index separate = real.paths();
  for (Index path = 1, last = 0; path < std::ssize(real.first_rows); ++path) {
    const Index rows = real.first_rows[path] - real.first_rows[last];
    if (rows > 0 && rows < std::ssize(model.times)) {
      --separate;
    } else {
      last = path;
    }
  }
  std::vector<Metric> metrics;
  for (Index channel = 0; channel < width; ++channel) {
    if (model.channels[channel].scale == 0) continue;
    const double reach = kBandDeviations * coverage[channel].deviation() / std::sqrt(static_cast<double>(separate));
    metrics.push_back(judged({"forecast_coverage_90", real.channels[channel], coverage[channel].mean(),
                              kClaimedCoverage, kClaimedCoverage - reach, kClaimedCoverage + reach, kCoverageTolerance},
                             separate));
  }
  return metrics;
}

}  // namespace fusde
