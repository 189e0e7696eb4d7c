// Distances between the two sides' values at single points, with bands from a block bootstrap of both.
#include "marginals.hpp"

#include <algorithm>

#include <fusde/core/philox.hpp>
#include <fusde/gan/running_moments.hpp>

#include "checks.hpp"

namespace fusde {
namespace {

constexpr Index kResamples = 127;  // gives the spread of a distance to about 7%
// Each is about what a shift by a tenth of a standard deviation gives.
constexpr double kKsTolerance = 0.05;
constexpr double kWassersteinTolerance = 0.1;

// How often each block counts, [blocks of the real side and then of the generated one, draws]. Draw 0 is the paths as
// they are, and the others are resamples.
std::vector<double> block_counts(const Comparison& comparison, Index draws, Seed seed) {
  std::vector<double> counts;
  for (const Side* side : {&comparison.real, &comparison.generated}) {
    const Index first = std::ssize(counts);
    const Index blocks = side->blocks().count;
    counts.resize(first + blocks * draws);
    for (Index block = 0; block < blocks; ++block) {
      counts[first + block * draws] = 1;
      for (Index draw = 1; draw < draws; ++draw)
        ++counts[first + static_cast<Index>(split_seed(seed, first + block * draws + draw) % blocks) * draws + draw];
    }
  }
  return counts;
}

// The distance between the sides, and then for each resample the distance that its noise alone makes.
std::vector<MarginalDistance> distances_at(const Comparison& comparison, Index point, Index channel,
                                           std::vector<double> weights, Index draws) {
  std::vector<std::pair<double, Index>> values;  // with their blocks
  RunningMoments real_values;
  Index first_block = 0;
  for (const Side* side : {&comparison.real, &comparison.generated}) {
    const bool real = side == &comparison.real;
    std::vector<double> totals(draws);
    for (Index path = 0; path < side->data().paths(); ++path) {
      const double value = side->series(path, channel)[point];
      if (std::isnan(value)) continue;
      const Index block = first_block + side->blocks().of_path[path];
      values.emplace_back(value, block);
      if (real) real_values.add(value);
      for (Index draw = 0; draw < draws; ++draw) totals[draw] += weights[block * draws + draw];
    }
    if (totals[0] == 0) return std::vector<MarginalDistance>(draws);
    // From here on, a weight is what one value adds to the difference between the distribution functions.
    for (Index block = first_block; block < first_block + side->blocks().count; ++block) {
      for (Index draw = 0; draw < draws; ++draw) {
        double& weight = weights[block * draws + draw];
        weight = (real ? 1 : -1) * (weight / std::max(1.0, totals[draw]) - (draw == 0 ? 0 : 1 / totals[0]));
      }
    }
    first_block += side->blocks().count;
  }
  std::ranges::sort(values);
  std::vector<double> gaps(draws);
  std::vector<double> widest(draws);
  std::vector<double> areas(draws);
  for (std::size_t i = 0; i < values.size();) {
    const double position = values[i].first;
    for (; i < values.size() && values[i].first <= position + comparison.rounding[channel]; ++i) {
      const double* weight = &weights[values[i].second * draws];
      for (Index draw = 0; draw < draws; ++draw) gaps[draw] += weight[draw];
    }
    const double width = i < values.size() ? values[i].first - position : 0;
    for (Index draw = 0; draw < draws; ++draw) {
      widest[draw] = std::max(widest[draw], std::abs(gaps[draw]));
      areas[draw] += std::abs(gaps[draw]) * width;
    }
  }
  const double deviation = real_values.deviation() > 0 ? real_values.deviation() : kNoValue;
  std::vector<MarginalDistance> distances;
  for (Index draw = 0; draw < draws; ++draw) distances.push_back({widest[draw], areas[draw] / deviation});
  return distances;
}

}  // namespace

MarginalDistance marginal_distance(const Comparison& comparison, Index point, Index channel) {
  return distances_at(comparison, point, channel, block_counts(comparison, 1, 0), 1).front();
}

void add_marginal_checks(const Comparison& comparison, Index channel, Seed seed, Checks& checks) {
  constexpr Index kDraws = 1 + kResamples;
  const std::vector<double> counts = block_counts(comparison, kDraws, seed);
  const auto add = [&](const char* name, double tolerance, const auto& distance_of_draw) {
    RunningMoments chance;
    for (Index draw = 1; draw < kDraws; ++draw) chance.add(distance_of_draw(draw));
    checks.push_back({.metric = {.name = name,
                                 .channel = comparison.units[channel].name,
                                 .value = distance_of_draw(0),
                                 .real = chance.count() > 0 ? chance.mean() : kNoValue,
                                 .tolerance = tolerance,
                                 .fitted = true},
                      .channel = channel,
                      .kind = Check::Kind::kDistance,
                      .error = chance.deviation(),
                      .blocks = comparison.fewest_blocks()});
  };
  std::vector<double> worst_ks(kDraws, kNoValue);
  std::vector<RunningMoments> wasserstein(kDraws);
  for (const double fraction : kHorizonFractions) {
    const auto distances = distances_at(comparison, comparison.point_at(fraction), channel, counts, kDraws);
    for (Index draw = 0; draw < kDraws; ++draw) {
      worst_ks[draw] = std::fmax(worst_ks[draw], distances[draw].ks);
      wasserstein[draw].add(distances[draw].wasserstein);
    }
  }
  add("ks", kKsTolerance, [&](Index draw) { return worst_ks[draw]; });
  add("wasserstein", kWassersteinTolerance,
      [&](Index draw) { return wasserstein[draw].count() > 0 ? wasserstein[draw].mean() : kNoValue; });
  const auto at_start = distances_at(comparison, 0, channel, counts, kDraws);
  add("ks_at_start", kKsTolerance, [&](Index draw) { return at_start[draw].ks; });
}

}  // namespace fusde
