// How a channel's own value becomes what the networks see.
#include <fusde/gan/running_moments.hpp>

#include "observations.hpp"

namespace fusde {
namespace {

// Windows are modelled from their starts when their levels spread this many times more than they move.
constexpr double kWanderingRatio = 4;
// Far enough down to leave the bulk linear.
constexpr double kKneeDeviations = 0.25;
// A smooth density, once rounded, does not give one value this share in the right places.
constexpr double kBandedShare = 0.02;
// A bound further than this many deviations from the data needs no shaping.
constexpr double kNearDeviations = 0.5;
// With no more values than this, a channel is a flag or a grade however slowly it changes.
constexpr Index kMostLevels = 16;
constexpr double kStickyShare = 0.05;
// The networks learn smaller differences between labels by themselves.
constexpr double kLabelScaleRatio = 4;
constexpr Index kFewestLabelPaths = 5;

struct Spread {
  RunningMoments levels;
  RunningMoments moves;  // since each path's start, or its history's end
  double within_bands = 0;
  Index paths = 0;

  double scale(bool anchored) const {
    return std::hypot(anchored ? moves.root_mean_square() : levels.deviation(),
                      std::sqrt(within_bands / static_cast<double>(std::max<Index>(1, levels.count()))));
  }
};

// For each label.
std::vector<Spread> spreads_of(const Channel& channel, const Observations& own, Index labels, Index context) {
  // Enough for a scale to a percent or two.
  constexpr Index kMostValues = 1 << 15;
  const Index stride = ceil_div(std::ssize(own.values), kMostValues);
  std::vector<Spread> spreads(std::max<Index>(1, labels));
  for (Index path = 0; path < own.paths(); ++path) {
    Spread& spread = spreads.at(labels > 0 ? own.label(path) : 0);
    if (spread.paths++ % stride != 0) continue;
    double origin = NAN;
    double before = NAN;
    for (Index point = 0; point < own.points; ++point) {
      const double value = own.path(path)[point];
      const auto [low, high] = channel.warp == Warp::kBands ? channel.bands.band_of(value) : std::pair(0.0, 0.0);
      const double level = channel.warp == Warp::kBands ? (low + high) / 2 : channel.warped(value);
      if (std::isnan(level)) continue;
      if (std::abs(level - before) > channel.outlying_move) origin += level - before;
      if (std::isnan(origin) || point < context) origin = level;
      before = level;
      spread.levels.add(level);
      spread.within_bands += (high - low) * (high - low) / 12;
      if (point + 1 >= context) spread.moves.add(level - origin);
    }
  }
  return spreads;
}

// The root mean square of the labels' scales.
double pooled_scale(const std::vector<Spread>& spreads, bool anchored) {
  double squares = 0;
  double count = 0;
  for (const Spread& spread : spreads) {
    squares += static_cast<double>(spread.levels.count()) * std::pow(spread.scale(anchored), 2);
    count += static_cast<double>(spread.levels.count());
  }
  return count > 0 ? std::sqrt(squares / count) : 0;
}

bool wanders(const Channel& channel, const Observations& own) {
  const std::vector<Spread> spreads =
      spreads_of(channel, own, own.labels.empty() ? 0 : 1 + std::ranges::max(own.labels), 0);
  return pooled_scale(spreads, false) > kWanderingRatio * pooled_scale(spreads, true);
}

bool starts_alike(const Observations& own) {
  RunningMoments starts;
  for (Index path = 0; path < own.paths(); ++path) starts.add(own.path(path).front());
  return starts.count() > 1 && starts.deviation() == 0;
}

// The dead zone that gives normal moves the data's share of zeros, and the others their median. Rounding to the grid
// makes half a step of it.
void fit_stickiness(Channel& channel, const Observations& own) {
  double moves = 0;
  double zeros = 0;
  own.for_each_move([&](Index, double before, double after) {
    ++moves;
    zeros += after == before ? 1 : 0;
  });
  if (zeros < kStickyShare * moves) return;
  std::vector<double> sizes;
  double squares = 0;
  RunningMoments half_steps;
  own.for_each_move([&](Index path, double before, double after) {
    const double size = std::abs(channel.warped(after) - channel.warped(before));
    const double scale = channel.scaling(own.label(path)).scale;
    if (!(size > 0 && size <= channel.outlying_move && scale > 0)) return;
    const double half_step = channel.warped_half_step(after) / scale;
    half_steps.add(half_step);
    sizes.push_back(size / scale - half_step);
    squares += std::pow(size / scale, 2);
  });
  if (sizes.empty()) return;
  std::ranges::nth_element(sizes, sizes.begin() + std::ssize(sizes) / 2);
  const double edge = normal_quantile((1 + zeros / moves) / 2);
  double deviation = sizes[sizes.size() / 2] / (normal_quantile((3 + zeros / moves) / 4) - edge);
  // Where moves are all of a like size, that is more than their deviation with the dead zone put back.
  RunningMoments beyond;
  for (const double size : sizes) beyond.add(size);
  for (int pass = 0; pass < 8; ++pass) {
    const double zone = deviation * edge;
    const double outside = std::hypot(beyond.mean() + zone, beyond.deviation());
    deviation = std::min(deviation, std::sqrt(std::lerp(outside * outside, zone * zone / 3, zeros / moves)));
  }
  const double stretch = std::max(1.0, deviation / std::sqrt(squares / moves));
  channel.stickiness = std::max(0.0, deviation * edge - half_steps.mean()) / stretch;
  channel.scale *= stretch;
  for (Scaling& scaling : channel.by_label) scaling.scale *= stretch;
}

}  // namespace

void choose_form(Channel& channel, const Observations& own, std::span<const double> sorted, bool windows) {
  const bool related = channel.relation != Relation::kNone;
  const double lower = !related ? channel.lower : channel.relation == Relation::kFollows ? -HUGE_VAL : 0;
  const double upper = related ? HUGE_VAL : channel.upper;
  RunningMoments moments;
  Index distinct = 0;
  Index most_repeats = 0;
  for (Index i = 0, repeats = 0; i < std::ssize(sorted); ++i) {
    moments.add(sorted[i]);
    repeats = i > 0 && sorted[i] == sorted[i - 1] ? repeats + 1 : 1;
    distinct += repeats == 1 ? 1 : 0;
    most_repeats = std::max(most_repeats, repeats);
  }
  const Index at_lower = std::ranges::upper_bound(sorted, lower) - sorted.begin();
  const bool piled = at_lower >= std::max<Index>(10, std::ssize(sorted) / 1000);

  channel.warp = lower >= 0 && !piled && sorted[sorted.size() / 2] > 0 ? Warp::kLog : Warp::kNone;
  channel.anchored =
      !related && !channel.fixed && (starts_alike(own) || (windows && distinct > kMostLevels && wanders(channel, own)));
  if (channel.anchored) {
    if (own.path(0).front() <= 0) channel.warp = Warp::kNone;
    return;
  }
  const double near = kNearDeviations * moments.deviation();
  const bool near_lower = sorted.front() - lower < near;
  const bool near_upper = upper - sorted.back() < near;
  const bool repeats =
      most_repeats >= 10 && static_cast<double>(most_repeats) >= kBandedShare * static_cast<double>(sorted.size());
  if (repeats || piled || near_upper || (near_lower && (lower < 0 || lower > std::max(channel.step, 1e-30)))) {
    channel.warp = Warp::kBands;
    // A positive channel's samples stop well short of the least positive number.
    const double floor =
        lower > 0 ? std::max(lower, std::pow(10, std::floor(std::log10(std::max(lower, sorted.front()))))) : lower;
    channel.bands = Bands::fit(sorted, channel.by_ratio ? 0 : channel.step, near_lower ? floor : -HUGE_VAL,
                               near_upper ? upper : HUGE_VAL);
  } else if (channel.warp == Warp::kLog) {
    channel.warp = moments.deviation() > 0 ? Warp::kSoftplus : Warp::kNone;
    channel.knee = moments.deviation() > 0 ? kKneeDeviations * moments.deviation() : 1;
  }
}

void fit_scaling(Channel& channel, const Observations& own, Index labels, Index context, bool may_stick) {
  const bool anchored = channel.anchored;
  const std::vector<Spread> spreads = spreads_of(channel, own, labels, context);
  const Spread all = labels > 0 ? spreads_of(channel, own, 0, context).front() : spreads.front();
  channel.shift = anchored ? 0 : all.levels.mean();
  channel.scale = anchored && channel.fixed ? 0 : all.scale(anchored);
  if (channel.scale == 0) return;

  const double pooled = pooled_scale(spreads, anchored);
  double least = HUGE_VAL;
  double greatest = 0;
  for (const Spread& spread : spreads) {
    if (spread.paths < kFewestLabelPaths) continue;
    least = std::min(least, spread.scale(anchored));
    greatest = std::max(greatest, spread.scale(anchored));
  }
  // Levels differ more between the labels than within them.
  const bool apart = greatest > kLabelScaleRatio * least || (!anchored && channel.scale > std::sqrt(2) * pooled);
  for (Index label = 0; label < labels && (apart || (anchored && context == 0)); ++label) {
    const Spread& spread = spreads[label];
    const double own_scale = spread.paths >= kFewestLabelPaths ? spread.scale(anchored) : pooled;
    channel.by_label.push_back({anchored || spread.levels.count() == 0 ? channel.shift : spread.levels.mean(),
                                apart ? own_scale : channel.scale, channel.start});
  }
  if (may_stick) fit_stickiness(channel, own);
}

}  // namespace fusde
