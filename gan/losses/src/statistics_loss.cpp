#include <fusde/gan/statistics_loss.hpp>

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <utility>

namespace fusde {
namespace {

constexpr Index kViewValues = 160;  // points times channels; the moments cost its square
constexpr Index kQuantiles = 256;   // twice the default batch, which can resolve no more
// Past these, the real side's statistics are far more exact than any batch's, and only cost memory.
constexpr Index kMaxRealValues = Index{1} << 26;
constexpr Index kMaxRealPaths = 16384;
constexpr Index kMaxStartValues = Index{1} << 22;
constexpr std::array<Index, 3> kLags{1, 4, 16};
constexpr Index kPathSummaries = 3;
constexpr double kFactorBound = 6;   // standard deviations: normal data is left nearly as it is
constexpr double kTailBound = 30;    // the same for the fourth moment, which must still see a rare jump
constexpr double kTailFloor = 0.01;  // holds a tail's weight to five times the median's
// Shares of the distance, beside 1 for the values and 1 for the increments. bench/quality.py is their test.
constexpr double kStartWeight = 0.4;        // the start is one point of many, and every later one rests on it
constexpr double kLoneStartWeight = 3;      // its larger batch has a steadier gradient, which can bear more
constexpr double kBendWeight = 0.5;         // only smooth paths need it
constexpr double kSummaryWeight = 0.3;      // one number for each path is a noisy guide
constexpr double kMomentWeight = 0.12;      // squared errors of many pairs outgrow the distributions' distance
constexpr double kConditionalWeight = 1.5;  // it alone sees more of the conditions than their linear effect
constexpr double kTailWeight = 0.05;        // its gradient comes from a few jumps in each batch
constexpr double kFarWeight = 0.1;          // what distant pairs of moments keep: enough to fix a period

Var constant_like(const Var& like, Shape shape, const std::vector<float>& values) {
  return like.value().holding(std::move(shape), {values.begin(), values.end()});
}

// Zero where there is next to no spread.
Var reciprocal_deviation(const Var& variance) {
  std::vector<float> gains = variance.value().values<float>();
  for (float& gain : gains) gain = gain > 1e-12F ? 1 / std::sqrt(gain) : 0;
  return constant_like(variance, variance.shape(), gains);
}

Var column_quantiles(const Var& columns) {
  const Index rows = columns.shape()[0];
  const Index count = columns.shape()[1];
  std::vector<float> values = transpose(columns).value().values<float>();
  std::vector<float> quantiles(kQuantiles * count);
  for (Index column = 0; column < count; ++column) {
    const auto first = values.begin() + column * rows;
    std::sort(first, first + rows);
    for (Index q = 0; q < kQuantiles; ++q) quantiles[q * count + column] = first[(2 * q + 1) * rows / (2 * kQuantiles)];
  }
  return constant_like(columns, {kQuantiles, count}, quantiles);
}

Var second_moments(const Var& factors) {
  return (1 / static_cast<double>(factors.shape()[0])) * matmul(factors, factors, {.transpose_a = true});
}

Batch reference_batch(const BatchSource& real) {
  return real.spread(std::min({real.data().paths(), kMaxRealPaths, 2 + kMaxRealValues / real.data().path_size()}));
}

// For each channel, over all steps.
Var fourth_moments(const Var& paths, const Var& gain) {
  const Var bounded = tanh(difference(paths, 1) * ((1 / kTailBound) * gain));
  return mean(mean(square(square(kTailBound * bounded)), 1), 0);
}

// In the order of the marginal features. Each kind of column has a fixed share, however many columns it has.
std::vector<float> marginal_weights(Index points, Index channels, bool has_start) {
  std::vector<float> weights;
  const auto append = [&](Index rows, double share) {
    weights.insert(weights.end(), rows * channels, static_cast<float>(share / static_cast<double>(rows * channels)));
  };
  append(1, has_start ? kStartWeight : 0);
  append(points - 1, 1);
  for (const Index lag : kLags) {
    if (lag < points) append(points - lag, 1.0 / kLags.size());
  }
  if (points > 2) append(points - 2, kBendWeight);
  append(kPathSummaries, kSummaryWeight);
  return weights;
}

// Pairs of factors count for less the further apart in time they lie, and for less across channels.
std::vector<float> moment_weights(Index points, Index channels, Index conditions) {
  std::vector<std::pair<Index, Index>> places;
  for (const Index rows : {points, points - 1, points - 1}) {
    for (Index i = 0; i < rows * channels; ++i) places.emplace_back(i / channels, i % channels);
  }
  places.insert(places.end(), conditions, {-1, -1});
  // Only the moments tie channels together, so they gain weight with the number of channels.
  const double unit = kMomentWeight / (static_cast<double>(points) * std::sqrt(static_cast<double>(channels)));
  std::vector<float> weights;
  for (const auto& [point, channel] : places) {
    for (const auto& [other_point, other_channel] : places) {
      const double nearness = kFarWeight + 1 / static_cast<double>(1 + std::abs(point - other_point));
      double weight = channel == other_channel ? nearness : nearness / std::sqrt(static_cast<double>(channels));
      if (point < 0 || other_point < 0) weight = point == other_point ? 0 : 1;
      weights.push_back(static_cast<float>(unit * weight));
    }
  }
  return weights;
}

// For each sample: how far the batch's distribution function, leaving that sample out, lies above the real one there.
// The second result is a weight that keeps the tails from being ignored.
std::pair<Var, Var> distribution_gaps(const Var& marginals, const Var& quantiles) {
  const Var real = (1.0 / kQuantiles) * count_below(marginals, quantiles);
  const Var gap =
      combine(1 / static_cast<double>(marginals.shape()[0] - 1), count_below(marginals, marginals), -1, real);
  return {gap, gap / sqrt(real * (1 - real) + kTailFloor)};
}

}  // namespace

StatisticsLoss::Standardiser::Standardiser(const Var& columns)
    : mean(fusde::mean(columns, 0)), gain(reciprocal_deviation(fusde::mean(square(columns - mean), 0))) {}

StatisticsLoss::StatisticsLoss(const BatchSource& real) {
  const Dataset data = real.paths().thinned_to(kMaxStartValues);
  const Batch batch = reference_batch(real);
  // Only starts that were observed count, and a channel with too few of them has no gain.
  Vars quantiles;
  Vars gains;
  for (Index channel = 0; channel < data.channel_count(); ++channel) {
    std::vector<float> seen;
    for (Index path = 0; path < data.paths(); ++path) {
      if (!std::isnan(data.at(path, 0, channel))) seen.push_back(static_cast<float>(data.at(path, 0, channel)));
    }
    if (seen.empty()) seen.push_back(0);
    const Var column = constant_like(batch.real, {std::ssize(seen), 1}, seen);
    quantiles.push_back(column_quantiles(column));
    gains.push_back(Standardiser(column).gain);
  }
  start_quantiles_ = concat(quantiles, 1);
  start_gain_ = concat(gains, 1);

  const Index steps = data.points() - 1;
  const Index view_steps = std::min(steps, std::max<Index>(3, kViewValues / data.channel_count() - 1));
  // Each scale spans an eighth of the one before, until its views take every point.
  for (Index span = steps;; span = std::max(view_steps, span / 8)) {
    std::vector<View>& views = scales_.emplace_back();
    const Index placements = std::min<Index>(4, (steps + span - 1) / span);
    for (Index placement = 0; placement < placements; ++placement) {
      const Index first = (steps - span) * placement / std::max<Index>(1, placements - 1);
      std::vector<Index> points(view_steps + 1);
      for (Index i = 0; i <= view_steps; ++i) points[i] = first + i * span / view_steps;
      views.push_back(make_view(std::move(points), batch));
    }
    if (span == view_steps) break;
  }
}

StatisticsLoss::View StatisticsLoss::make_view(std::vector<Index> points, const Batch& real) {
  const Index length = std::ssize(points);
  const Index channels = real.real.shape()[2];
  View view{.points = std::move(points)};
  view.increment_gain = reciprocal_deviation(mean(mean(square(difference(take(real.real, 1, view.points), 1)), 0), 1));
  const Features raw = raw_features(view, real.real, real.condition);
  view.marginals = Standardiser(raw.marginals);
  view.factors = Standardiser(raw.factors);
  const Features standard = features(view, real.real, real.condition);
  view.quantiles = column_quantiles(standard.marginals);
  view.marginal_weights = constant_like(real.real, view.marginals.mean.shape(),
                                        marginal_weights(length, channels, view.points.front() == 0));
  view.moments = second_moments(standard.factors);
  view.moment_weights =
      constant_like(real.real, view.moments.shape(),
                    moment_weights(length, channels, real.condition.defined() ? real.condition.shape()[1] : 0));
  return view;
}

StatisticsLoss::Features StatisticsLoss::raw_features(const View& view, const Var& paths, const Var& condition) {
  const Var values = std::ssize(view.points) == paths.shape()[1] ? paths : take(paths, 1, view.points);
  const Var increments = difference(values, 1);
  const Var sizes = abs(increments);
  Vars marginals{flatten(values), flatten(increments)};
  for (const Index lag : kLags) {
    if (lag > 1 && lag < values.shape()[1]) marginals.push_back(flatten(difference(values, 1, lag)));
  }
  // Smooth paths differ from slightly noisy ones in little but their second differences.
  if (values.shape()[1] > 2) marginals.push_back(flatten(difference(increments, 1)));
  const Var squares = square(increments);
  const Var gain = view.increment_gain;
  for (const Var& summary :
       {mean(sizes, 1) * gain, mean(squares, 1) * square(gain), mean(square(squares), 1) * square(square(gain))}) {
    marginals.push_back(flatten(log(summary + 1e-4)));
  }
  return {concat(marginals, 1), concat({marginals[0], marginals[1], flatten(sizes), condition}, 1)};
}

StatisticsLoss::Features StatisticsLoss::features(const View& view, const Var& paths, const Var& condition) {
  const Features raw = raw_features(view, paths, condition);
  // Bounded factors keep one extreme path from owning a batch's moments.
  return {view.marginals(raw.marginals), kFactorBound * tanh((1 / kFactorBound) * view.factors(raw.factors))};
}

Var StatisticsLoss::objective(const Var& paths, const Var& condition, Index turn) const {
  const Index batch = paths.shape()[0];
  Vars terms;
  for (const std::vector<View>& views : scales_) {
    const View& view = views[turn % std::ssize(views)];
    const auto [marginals, factors] = features(view, paths, condition);
    // Raising a sample lowers the distribution function there, which is the gradient of the Cramer distance.
    const Var push = distribution_gaps(marginals, view.quantiles).second * view.marginal_weights;
    // Squaring one estimate's error would add its variance, and so reward thin tails. So the distance is the product of
    // two halves' errors, and each half's gradient is its factors times the other's error, which is symmetric.
    const std::array halves{slice(factors.detached(), 0, 0, batch / 2), slice(factors.detached(), 0, batch / 2, batch)};
    const auto pull = [&](const Var& own, const Var& other) {
      return (2 / static_cast<double>(own.shape()[0])) *
             matmul(own, (second_moments(other) - view.moments) * view.moment_weights);
    };
    const Var pulls = concat({pull(halves[0], halves[1]), pull(halves[1], halves[0])}, 0);
    terms.push_back(
        reshape(combine(-1 / static_cast<double>(batch), sum(push * marginals), 1, sum(pulls * factors)), {1}));
  }
  return mean(concat(terms, 0));
}

Var StatisticsLoss::conditional_objective(const Batch& batch, const Var& first, const Var& second, Index turn) const {
  const std::vector<View>& views = scales_[turn % std::ssize(scales_)];
  const View& view = views[turn / std::ssize(scales_) % std::ssize(views)];
  const auto marginals = [&](const Var& paths) { return view.marginals(raw_features(view, paths, {}).marginals); };
  const Var real = marginals(batch.real);
  const Var a = marginals(first);
  const Var b = marginals(second);

  return (kConditionalWeight / static_cast<double>(batch.size())) *
         sum((abs(a - real) + abs(b - real) - abs(a - b)) * view.marginal_weights);
}

Var StatisticsLoss::start_objective(const Var& starts) const {
  const auto channels = static_cast<double>(starts.shape()[1]);
  return (-kLoneStartWeight / channels) *
         mean(distribution_gaps(starts, start_quantiles_).second * start_gain_ * starts);
}

std::array<double, 2> StatisticsLoss::squared_distances(const Var& paths, const Var& condition) const {
  std::array<double, 2> parts{};
  const double share = 1 / static_cast<double>(scales_.size());
  for (const std::vector<View>& views : scales_) {
    const View& view = views[views.size() / 2];
    const auto [marginals, factors] = features(view, paths.detached(), condition);
    const auto [gap, weighted_gap] = distribution_gaps(marginals, view.quantiles);
    parts[0] += share * sum(mean(gap * weighted_gap, 0) * view.marginal_weights).value().item();
    parts[1] += share * sum(square(second_moments(factors) - view.moments) * view.moment_weights).value().item();
  }
  return parts;
}

TailLoss::TailLoss(const BatchSource& real) {
  const Var paths = reference_batch(real).real;
  step_gain_ = reciprocal_deviation(mean(mean(square(difference(paths, 1)), 0), 1));
  tail_gain_ = reciprocal_deviation(square(fourth_moments(paths, step_gain_)));
}

Var TailLoss::objective(const Var& paths) const {
  const Index batch = paths.shape()[0];
  const auto error = [&](Index first, Index end) {
    return fourth_moments(slice(paths, 0, first, end), step_gain_) * tail_gain_ - 1;
  };
  return kTailWeight * mean(error(0, batch / 2) * error(batch / 2, batch));
}

}  // namespace fusde
