// Statistics of paths, each with a block-bootstrap band.
#include <algorithm>
#include <functional>
#include <numeric>
#include <utility>

#include <fusde/core/error.hpp>

#include <fusde/gan/running_moments.hpp>
#include "comparison.hpp"

namespace fusde {
namespace {

constexpr Index kResamples = 100;

constexpr Index kFewestBlocks = 8;
constexpr Index kMaxPairedChannels = 12;
constexpr double kNaN = std::numeric_limits<double>::quiet_NaN();

// Sums over pairs (a, b). They add across blocks, so a resample costs nothing for each path.
struct PairSums {
  double n = 0, a = 0, b = 0, aa = 0, bb = 0, ab = 0;

  void add(double x, double y = 0) {
    if (!std::isnan(x + y)) add({1, x, y, x * x, y * y, x * y}, 1);
  }
  void add(const PairSums& other, double weight) {
    *this = {n + weight * other.n,   a + weight * other.a,   b + weight * other.b,
             aa + weight * other.aa, bb + weight * other.bb, ab + weight * other.ab};
  }

  double mean() const { return a / n; }
  double deviation() const { return std::sqrt(std::max(0.0, aa / n - mean() * mean())); }
  double correlation() const { return (ab - a * b / n) / std::sqrt((aa - a * a / n) * (bb - b * b / n)); }
  double kurtosis_of_roots() const { return aa * n / (a * a); }
};

struct PathView {
  const Dataset& data;
  Index path;

  double value(Index point, Index channel) const { return data.at(path, point, channel); }
  double step(Index point, Index channel) const { return value(point + 1, channel) - value(point, channel); }
  Index steps() const { return data.points() - 1; }
};

// The mean of `reduce` over its slots.
struct Statistic {
  std::string name;
  std::string channel;
  std::function<void(PathView, PairSums*)> gather;
  double (PairSums::*reduce)() const;
  double tolerance;
  bool relative;
  bool fitted;
  Index slots = 1;

  double value(std::span<const PairSums> sums) const {
    RunningMoments moments;
    for (const PairSums& slot : sums) moments.add(slot.n > 1 ? (slot.*reduce)() : kNaN);
    return moments.count() > 0 ? moments.mean() : kNaN;
  }
};

template <class Pair>
auto over_steps(Index lag, Pair pair) {
  return [lag, pair](PathView path, PairSums* sums) {
    for (Index i = 0; i + lag < path.steps(); ++i) {
      const auto [x, y] = pair(path, i);
      sums->add(x, y);
    }
  };
}

auto lagged_increments(Index channel, Index lag, int first_power, int second_power) {
  return over_steps(lag, [=](PathView path, Index i) {
    const double x = path.step(i, channel);
    const double y = path.step(i + lag, channel);
    return std::pair(first_power == 2 ? x * x : x, second_power == 2 ? y * y : y);
  });
}

void add_channel_statistics(const Comparison& comparison, Index c, std::vector<Statistic>& list) {
  const Dataset& real = comparison.real;
  const Index steps = real.points() - 1;
  RunningMoments levels;
  RunningMoments increments;
  for (Index path = 0; path < real.paths(); ++path) {
    for (Index i = 0; i < steps; ++i) {
      levels.add(real.at(path, i, c));
      increments.add(PathView{real, path}.step(i, c));
    }
  }
  const double level = levels.mean();
  const double drift = increments.mean();
  const double far = 3 * increments.deviation();
  const std::string& name = real.channels[c];
  const auto of_each_step = [c](auto feature) {
    return over_steps(0,
                      [=](PathView path, Index i) { return std::pair(feature(path.step(i, c)), 0 * path.step(i, c)); });
  };

  const Index bins = std::min<Index>(steps, 64);
  list.push_back({"volatility", name,
                  [=](PathView path, PairSums* sums) {
                    for (Index i = 0; i < steps; ++i) sums[i * bins / steps].add(path.step(i, c));
                  },
                  &PairSums::deviation, 0.1, true, true, bins});
  for (const Index lag : {1, 5, 20}) {
    if (2 * lag > steps) continue;
    list.push_back({message("increment_autocorrelation_", lag), name, lagged_increments(c, lag, 1, 1),
                    &PairSums::correlation, 0.07, false, true});
    list.push_back({message("squared_increment_autocorrelation_", lag), name, lagged_increments(c, lag, 2, 2),
                    &PairSums::correlation, 0.07, false, true});
  }
  list.push_back({"leverage", name, lagged_increments(c, 1, 1, 2), &PairSums::correlation, 0.07, false, true});
  list.push_back({"increment_kurtosis", name, of_each_step([=](double x) { return (x - drift) * (x - drift); }),
                  &PairSums::kurtosis_of_roots, 0.3, true, true});
  list.push_back({"moves_beyond_3_sd", name,
                  of_each_step([=](double x) { return std::abs(x - drift) > far ? 1.0 : 0.0; }), &PairSums::mean, 0.005,
                  false, true});
  list.push_back({"zero_moves", name, of_each_step([](double x) { return x == 0 ? 1.0 : 0.0; }), &PairSums::mean, 0.25,
                  false, false});
  list.push_back({"mean_crossings", name,
                  over_steps(0,
                             [=](PathView path, Index i) {
                               return std::pair(
                                   (path.value(i, c) < level) != (path.value(i + 1, c) < level) ? 1.0 : 0.0,
                                   0 * path.step(i, c));
                             }),
                  &PairSums::mean, 0.2, true, false});
  list.push_back({"drawdown", name,
                  [=](PathView path, PairSums* sums) {
                    double peak = kNaN;
                    double fall = kNaN;
                    for (Index i = 0; i <= steps; ++i) {
                      peak = std::fmax(peak, path.value(i, c));
                      fall = std::fmax(fall, peak - path.value(i, c));
                    }
                    sums->add(fall);
                  },
                  &PairSums::mean, 0.1, true, false});
  for (Index other = 0; other < c && c < kMaxPairedChannels; ++other) {
    list.push_back(
        {"cross_correlation", message(real.channels[other], " and ", name),
         over_steps(0, [=](PathView path, Index i) { return std::pair(path.step(i, c), path.step(i, other)); }),
         &PairSums::correlation, 0.1, false, true});
  }
}

class Bootstrap {
 public:
  Bootstrap(const Comparison& comparison, Seed seed)
      : comparison_(comparison),
        counts_(kResamples, std::vector<double>(comparison.blocks)),
        // The generated paths are a sample too.
        widening_(std::sqrt(1 + static_cast<double>(comparison.real.paths()) /
                                    static_cast<double>(comparison.generated.paths()))) {
    for (Index i = 0; i < kResamples * comparison.blocks; ++i)
      ++counts_[i / comparison.blocks][split_seed(seed, i) % comparison.blocks];
  }

  Metric measure(const Statistic& statistic) const {
    std::vector<PairSums> generated(statistic.slots);
    for (Index path = 0; path < comparison_.generated.paths(); ++path)
      statistic.gather({comparison_.generated, path}, generated.data());
    std::vector<PairSums> blocks(comparison_.blocks * statistic.slots);
    for (Index path = 0; path < comparison_.real.paths(); ++path) {
      statistic.gather({comparison_.real, path}, &blocks[comparison_.block_of[path] * statistic.slots]);
    }
    const auto value_with = [&](const std::vector<double>& counts) {
      std::vector<PairSums> sums(statistic.slots);
      for (Index i = 0; i < std::ssize(blocks); ++i)
        sums[i % statistic.slots].add(blocks[i], counts[i / statistic.slots]);
      return statistic.value(sums);
    };
    RunningMoments resampled;
    for (const std::vector<double>& counts : counts_) resampled.add(value_with(counts));
    const double real = value_with(std::vector<double>(comparison_.blocks, 1));
    const double reach = kBandDeviations * widening_ * resampled.deviation();
    return judged({statistic.name, statistic.channel, statistic.value(generated), real, real - reach, real + reach,
                   statistic.tolerance * (statistic.relative ? std::abs(real) : 1), statistic.fitted},
                  comparison_.blocks);
  }

  // The worst KS distance and the mean Wasserstein distance over some points.
  std::array<Metric, 2> measure_marginals(const std::string& suffix, Index channel,
                                          const std::vector<Index>& points) const {
    // Entry 0 is for the generated paths, and the others for the resamples.
    std::vector<MarginalDistance> totals(kResamples + 1);
    for (const Index point : points) {
      std::vector<std::pair<double, Index>> tagged;
      for (Index path = 0; path < comparison_.real.paths(); ++path) {
        const double value = comparison_.real.at(path, point, channel);
        if (!std::isnan(value)) tagged.emplace_back(value, comparison_.block_of[path]);
      }
      std::ranges::sort(tagged);
      const std::vector<double> real = sorted_values(comparison_.real, point, channel);
      std::vector<double> weights(real.size());
      for (Index i = 0; i <= kResamples; ++i) {
        for (std::size_t k = 0; i > 0 && k < weights.size(); ++k) weights[k] = counts_[i - 1][tagged[k].second];
        const MarginalDistance distance =
            i == 0 ? marginal_distance(real, sorted_values(comparison_.generated, point, channel))
                   : marginal_distance(real, real, weights);
        totals[i].ks = std::fmax(totals[i].ks, distance.ks);
        if (std::isfinite(distance.wasserstein))
          totals[i].wasserstein += distance.wasserstein / static_cast<double>(points.size());
      }
    }
    const auto metric = [&](const std::string& name, double MarginalDistance::*member, double tolerance) {
      RunningMoments chance;
      for (Index i = 1; i <= kResamples; ++i) chance.add(widening_ * totals[i].*member);
      return judged({name + suffix, comparison_.real.channels[channel], totals[0].*member, chance.mean(), 0,
                     chance.mean() + kBandDeviations * chance.deviation(), tolerance, true},
                    comparison_.blocks);
    };
    return {metric("ks", &MarginalDistance::ks, 0.05), metric("wasserstein", &MarginalDistance::wasserstein, 0.1)};
  }

 private:
  const Comparison& comparison_;
  std::vector<std::vector<double>> counts_;  // how often each block occurs in each resample
  double widening_;
};

}  // namespace

Metric judged(Metric metric, Index blocks) {
  if (!std::isfinite(metric.real)) return metric;
  const double reach = metric.high - metric.real;
  const bool close = std::abs(metric.value - metric.real) <= metric.tolerance ||
                     (metric.value >= metric.low && metric.value <= metric.high);
  metric.verdict = !close ? Verdict::kFail : reach > 1.5 * metric.tolerance ? Verdict::kTooLittleData : Verdict::kPass;
  if (blocks < kFewestBlocks) metric.verdict = Verdict::kTooLittleData;
  return metric;
}

std::vector<double> sorted_values(const Dataset& data, Index point, Index channel) {
  std::vector<double> values;
  for (Index path = 0; path < data.paths(); ++path) {
    if (!std::isnan(data.at(path, point, channel))) values.push_back(data.at(path, point, channel));
  }
  std::ranges::sort(values);
  return values;
}

MarginalDistance marginal_distance(std::span<const double> a, std::span<const double> b,
                                   std::span<const double> b_weights) {
  const double b_total =
      b_weights.empty() ? static_cast<double>(b.size()) : std::reduce(b_weights.begin(), b_weights.end());
  if (a.empty() || b_total == 0) return {kNaN, kNaN};
  MarginalDistance result{};
  double gap = 0;  // between the two distribution functions
  double position = std::min(a.front(), b.front());
  for (std::size_t i = 0, j = 0; i < a.size() || j < b.size();) {
    const double next = std::min(i < a.size() ? a[i] : HUGE_VAL, j < b.size() ? b[j] : HUGE_VAL);
    result.wasserstein += std::abs(gap) * (next - std::exchange(position, next));
    for (; i < a.size() && a[i] == next; ++i) gap += 1 / static_cast<double>(a.size());
    for (; j < b.size() && b[j] == next; ++j) gap -= (b_weights.empty() ? 1 : b_weights[j]) / b_total;
    result.ks = std::max(result.ks, std::abs(gap));
  }
  PairSums spread;
  for (const double value : a) spread.add(value - a.front());
  result.wasserstein /= spread.deviation();
  return result;
}

double increment_autocorrelation(const Dataset& data, Index channel, Index lag, bool squares) {
  PairSums sums;
  const auto gather = lagged_increments(channel, lag, squares ? 2 : 1, squares ? 2 : 1);
  for (Index path = 0; path < data.paths(); ++path) gather({data, path}, &sums);
  return sums.correlation();
}

std::vector<Metric> path_metrics(const Comparison& comparison, Seed seed) {
  const Bootstrap bootstrap(comparison, seed);
  std::vector<Index> points;
  for (const double fraction : kHorizonFractions) points.push_back(comparison.point_at(fraction));
  std::vector<Metric> metrics;
  for (Index channel = 0; channel < comparison.real.channel_count(); ++channel) {
    std::ranges::copy(bootstrap.measure_marginals("", channel, points), std::back_inserter(metrics));
    metrics.push_back(bootstrap.measure_marginals("_at_start", channel, {0}).front());
    std::vector<Statistic> statistics;
    add_channel_statistics(comparison, channel, statistics);
    for (const Statistic& statistic : statistics) metrics.push_back(bootstrap.measure(statistic));
  }
  return metrics;
}

}  // namespace fusde
