// How each channel moves.
#include <algorithm>

#include <fusde/core/error.hpp>
#include <fusde/gan/running_moments.hpp>

#include "statistic.hpp"

namespace fusde {
namespace {

// Tolerances are differences that few uses would notice, and that some thousands of moves can resolve.
constexpr double kMemoryTolerance = 0.07;    // a correlation that explains half a percent of the variance
constexpr double kPairTolerance = 0.1;       // changes the volatility of two channels' sum by at most about 5%
constexpr double kKurtosisTolerance = 0.3;   // a fourth power, so about 7% in the size of the large moves
constexpr double kFarMoveTolerance = 0.005;  // twice a normal law's share
constexpr double kZeroMoveTolerance = 0.25;  // finely rounded data has some zero moves that do not matter
constexpr double kCrossingTolerance = 0.2;   // loose, since it follows from the level and the volatility together
constexpr double kDrawdownTolerance = 0.1;   // it grows with the volatility, and so has the same

constexpr double kTailShare = 0.01;
// A normal law has 0.45% beyond the 1% quantile of a t with 3 to 5 degrees of freedom and its variance. That must fail.
constexpr double kTailTolerance = 0.004;
// The chance that some channel's largest generated move fails, if tails are as heavy as a finite variance allows.
constexpr double kWildMoveAlarms = 0.01;

template <class Feature>
Gather of_each_step(Index channel, Feature feature) {
  return [=](const Side& side, Index path, PairSums* sums) {
    const auto values = side.series(path, channel);
    PairSums own;
    for (std::size_t i = 1; i < values.size(); ++i) {
      if (!std::isnan(values[i] - values[i - 1])) own.add(feature(values[i - 1], values[i]));
    }
    sums->add(own, 1);
  };
}

template <class Feature>
Gather of_each_move(Index channel, Feature feature) {
  return of_each_step(channel, [=](double from, double to) { return feature(to - from); });
}

Gather drawdown(Index channel) {
  return [=](const Side& side, Index path, PairSums* sums) {
    double peak = kNoValue;
    double fall = kNoValue;
    for (const double value : side.series(path, channel)) {
      peak = std::fmax(peak, value);
      fall = std::fmax(fall, peak - value);
    }
    sums->add(fall);
  };
}

// A few exploding samples widen every band that they enter, so they need a check without one.
Check largest_move(const Comparison& comparison, Index c, std::span<const double> real_moves) {
  const auto largest = [](std::span<const double> moves) {
    double size = 0;
    for (const double move : moves) size = std::max(size, std::abs(move));
    return size;
  };
  Metric metric{"largest_move", comparison.units[c].name, largest(comparison.generated.moves(c)), largest(real_moves)};
  const double more_paths =
      std::max(1.0, comparison.generated.blocks().separate_paths / comparison.real.blocks().separate_paths);
  metric.tolerance =
      metric.real * std::sqrt(more_paths * static_cast<double>(comparison.units.size()) / kWildMoveAlarms);
  if (metric.real > 0) metric.verdict = metric.value > metric.real + metric.tolerance ? Verdict::kFail : Verdict::kPass;
  return {.metric = metric, .channel = c, .role = Check::Role::kDetail};
}

void add_tail_checks(const Comparison& comparison, Index c, Checks& checks) {
  std::vector<double> moves = comparison.real.moves(c);
  RunningMoments moments;
  for (const double move : moves) moments.add(move);
  const double drift = moments.mean();
  // On a grid, many moves equal a quantile. Rounding must not decide which of them lie beyond it.
  const double tie = comparison.rounding[c];
  const double far = 3 * moments.deviation() + tie;
  const double low = quantile_of(moves, kTailShare) - tie;
  const double high = quantile_of(moves, 1 - kTailShare) + tie;
  // Among a few moves none lies beyond, and then the blocks all agree. The count is still as noisy as a rare event's.
  const Blocks& blocks = comparison.real.blocks();
  const double separate_moves = static_cast<double>(moves.size()) / static_cast<double>(blocks.of_path.size()) *
                                std::min(blocks.separate_paths, comparison.generated.blocks().separate_paths);
  const auto add_share = [&](const char* name, const auto& beyond, double tolerance, bool fitted) {
    Check& check = checks.emplace_back(measure(
        comparison, c, {name, of_each_move(c, beyond), &PairSums::mean, tolerance, false, fitted, Check::Role::kTail}));
    check.error = std::max(check.error, std::sqrt(kTailShare / separate_moves));
  };
  add_share(
      "lower_tail", [=](double move) { return move < low; }, kTailTolerance, false);
  add_share(
      "upper_tail", [=](double move) { return move > high; }, kTailTolerance, false);
  add_share(
      "moves_beyond_3_sd", [=](double move) { return std::abs(move - drift) > far; }, kFarMoveTolerance, true);
  checks.push_back(
      measure(comparison, c,
              {"increment_kurtosis", of_each_move(c, [=](double move) { return (move - drift) * (move - drift); }),
               &PairSums::kurtosis_of_roots, kKurtosisTolerance, true, true, Check::Role::kOptional}));
  checks.push_back(largest_move(comparison, c, moves));
}

}  // namespace

void add_path_checks(const Comparison& comparison, Index c, Checks& checks) {
  const auto add = [&](const Statistic& statistic) { checks.push_back(measure(comparison, c, statistic)); };
  const auto add_memory = [&](const std::string& name, const Gather& gather) {
    add({name, gather, &PairSums::correlation, kMemoryTolerance, false, true});
  };
  const Dataset& real = comparison.real.data();
  add(volatility(comparison, c));
  for (const Index lag : {1, 5, 20}) {
    if (2 * lag >= real.points()) continue;
    add_memory(message("increment_autocorrelation_", lag), paired_moves(c, c, lag));
    add_memory(message("squared_increment_autocorrelation_", lag), paired_moves(c, c, lag, true, true));
  }
  add_memory("leverage", paired_moves(c, c, 1, false, true));
  add_tail_checks(comparison, c, checks);
  add({"zero_moves", of_each_move(c, [](double move) { return move == 0; }), &PairSums::mean, kZeroMoveTolerance});

  RunningMoments levels;
  for (Index path = 0; path < real.paths(); ++path) {
    for (const double value : comparison.real.series(path, c)) levels.add(value);
  }
  const auto crosses = [level = levels.mean()](double from, double to) { return (from < level) != (to < level); };
  add({"mean_crossings", of_each_step(c, crosses), &PairSums::mean, kCrossingTolerance, true});
  add({"drawdown", drawdown(c), &PairSums::mean, kDrawdownTolerance, true});

  for (Index other = 0; other < c; ++other) {
    if (comparison.units[other].constant) continue;
    add({"cross_correlation", paired_moves(c, other, 0), &PairSums::correlation, kPairTolerance, false, true,
         Check::Role::kDetail});
    checks.back().metric.channel = real.channels[other] + " and " + real.channels[c];
  }
}

}  // namespace fusde
