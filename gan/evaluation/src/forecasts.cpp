// Whether a model's bands, given each real path's history, hold that path's future as often as they claim.
#include <algorithm>

#include <fusde/core/philox.hpp>
#include <fusde/gan/running_moments.hpp>

#include "checks.hpp"
#include "model_paths.hpp"

namespace fusde {
namespace {

// A value from the same law lies between the second lowest and the second highest of 39 exactly 36 times in 40.
constexpr Index kScenarios = 39;
constexpr double kClaimedCoverage = 0.9;
constexpr double kCoverageTolerance = 0.03;  // what normal bands lose if they are 8% too narrow
constexpr Index kMostForecasts = 1024;       // enough for an error under a third of the tolerance

// The share of the scenarios that lie below the value. `draw` breaks ties, which data on a grid is full of.
double rank_among(std::span<const float> scenarios, Index stride, float value, double draw) {
  double below = 0;
  double ties = 1;
  double count = 1;
  for (Index i = 0; i < std::ssize(scenarios); i += stride) {
    below += scenarios[i] < value ? 1 : 0;
    ties += scenarios[i] == value ? 1 : 0;
    count += std::isnan(scenarios[i]) ? 0 : 1;
  }
  return (below + draw * ties) / count;
}

}  // namespace

void add_forecast_checks(const Model& model, const Dataset& all, const Units& units, Seed seed, Checks& checks) {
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
      const auto value = static_cast<float>(real.at(path, real.context + i / width, i % width));
      if (std::isnan(value)) continue;
      const double rank = rank_among(std::span(scenarios).subspan(i), size, value, uniform_draw(seed, path * size + i));
      own[i % width].add(std::abs(rank - 0.5) < kClaimedCoverage / 2 ? 1 : 0);
    }
    for (Index channel = 0; channel < width; ++channel) {
      if (own[channel].count() > 0) coverage[channel].add(own[channel].mean());
    }
  }
  const double separate = blocks_of_real(real.futures()).separate_paths;
  for (Index channel = 0; channel < width; ++channel) {
    if (units[channel].constant || coverage[channel].count() == 0) continue;
    checks.push_back(
        {.metric = {.name = "forecast_coverage_90",
                    .channel = real.channels[channel],
                    .value = coverage[channel].mean(),
                    .real = kClaimedCoverage,
                    .tolerance = kCoverageTolerance},
         .channel = channel,
         .kind = Check::Kind::kDifference,
         // A few futures may all lie inside, so their spread is taken as that of single values at least.
         .error = std::max(coverage[channel].deviation(), std::sqrt(kClaimedCoverage * (1 - kClaimedCoverage) /
                                                                    static_cast<double>(model.times.size()))) /
                  std::sqrt(separate),
         .blocks = std::llround(separate)});
  }
}

}  // namespace fusde
