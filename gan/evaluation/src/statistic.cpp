#include "statistic.hpp"

#include <algorithm>

#include <fusde/gan/running_moments.hpp>

namespace fusde {
namespace {

constexpr double kVolatilityTolerance = 0.1;  // about what the eye sees in a fan of paths
// A deviation of fewer heavy-tailed moves comes out too small, which would count against the side with more paths.
constexpr double kMovesInStretch = 512;
constexpr Index kMaxStretches = 64;  // enough to follow a day's or a season's shape

struct Estimate {
  double value;
  double variance;
};

// The variance is the jackknife's, which leaves out one block at a time.
Estimate estimate(const Side& side, const Statistic& statistic) {
  const Index slots = statistic.slots;
  std::vector<PairSums> blocks(side.blocks().count * slots);
  for (Index path = 0; path < std::ssize(side.blocks().of_path); ++path)
    statistic.gather(side, path, &blocks[side.blocks().of_path[path] * slots]);
  std::vector<PairSums> totals(slots);
  for (Index i = 0; i < std::ssize(blocks); ++i) totals[i % slots].add(blocks[i], 1);
  const auto value_without = [&](const PairSums* left_out) {
    RunningMoments values;
    for (Index slot = 0; slot < slots; ++slot) {
      PairSums sums = totals[slot];
      if (left_out != nullptr) sums.add(left_out[slot], -1);
      if (const double value = (sums.*statistic.reduce)(); sums.n > 1 && std::isfinite(value)) values.add(value);
    }
    return values.count() > 0 ? values.mean() : kNoValue;
  };
  RunningMoments others;
  for (Index block = 0; block < side.blocks().count; ++block) others.add(value_without(&blocks[block * slots]));
  return {value_without(nullptr), static_cast<double>(others.count() - 1) * others.deviation() * others.deviation()};
}

}  // namespace

Gather paired_moves(Index channel, Index later_channel, Index lag, bool square_first, bool square_later) {
  return [=](const Side& side, Index path, PairSums* sums) {
    const auto first = side.series(path, channel);
    const auto later = side.series(path, later_channel).subspan(lag);
    PairSums own;
    for (std::size_t i = 1; i < later.size(); ++i) {
      const double x = first[i] - first[i - 1];
      const double y = later[i] - later[i - 1];
      own.add(square_first ? x * x : x, square_later ? y * y : y);
    }
    sums->add(own, 1);
  };
}

Statistic volatility(const Comparison& comparison, Index channel) {
  const Index steps = comparison.real.data().points() - 1;
  const double moves = static_cast<double>(steps) *
                       std::min(comparison.real.blocks().separate_paths, comparison.generated.blocks().separate_paths);
  const Index stretches = std::clamp<Index>(std::llround(moves / kMovesInStretch), 1, std::min(steps, kMaxStretches));
  return {.name = "volatility",
          .gather =
              [=](const Side& side, Index path, PairSums* sums) {
                const auto values = side.series(path, channel);
                for (Index i = 0; i < steps; ++i) sums[i * stretches / steps].add(values[i + 1] - values[i]);
              },
          .reduce = &PairSums::deviation,
          .tolerance = kVolatilityTolerance,
          .relative = true,
          .fitted = true,
          .slots = stretches};
}

double correlation_of(const Side& side, const Gather& gather) {
  PairSums sums;
  for (Index path = 0; path < std::ssize(side.blocks().of_path); ++path) gather(side, path, &sums);
  return sums.correlation();
}

Check measure(const Comparison& comparison, Index channel, const Statistic& statistic) {
  const Estimate real = estimate(comparison.real, statistic);
  const Estimate generated = estimate(comparison.generated, statistic);
  // A side that happens to lack the rare large moves seems surer than it is. If the model is right, then a path is as
  // noisy on one side as on the other, so both take the larger noise.
  const double real_paths = comparison.real.blocks().separate_paths;
  const double generated_paths = comparison.generated.blocks().separate_paths;
  const double noise = std::max({0.0, real.variance * real_paths, generated.variance * generated_paths});
  return {.metric = {.name = statistic.name,
                     .channel = comparison.units[channel].name,
                     .value = generated.value,
                     .real = real.value,
                     .tolerance = statistic.tolerance * (statistic.relative ? std::abs(real.value) : 1),
                     .fitted = statistic.fitted},
          .channel = channel,
          .kind = Check::Kind::kDifference,
          .role = statistic.role,
          .error = std::sqrt(noise / real_paths + noise / generated_paths),
          .blocks = comparison.fewest_blocks()};
}

}  // namespace fusde
