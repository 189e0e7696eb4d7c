#include "smoothing.hpp"

#include <algorithm>
#include <numbers>
#include <utility>
#include <vector>

namespace fusde {
namespace {

// Each sweep moves the path at every scale, so a few forget where it began.
constexpr int kSweeps = 8;
constexpr Index kWidestBump = 32;
// Within a band this much narrower than a move, the density is as good as flat.
constexpr double kNarrowBand = 0.5;

class Uniforms {
 public:
  explicit Uniforms(Seed seed) : seed_(seed) {}

  double operator()() {
    if (used_ % 4 == 0) words_ = philox(seed_, 0, used_ / 4);
    return (words_.at(used_++ % 4) + 0.5) * 0x1p-32;
  }

 private:
  Seed seed_;
  std::uint64_t used_ = 0;
  PhiloxWords words_{};
};

struct BandedPath {
  // Gibbs sampling of the height of a triangular bump, by one step of a slice sampler.
  void add_bump(Index centre, Index width, Uniforms& uniform) {
    const Index first = std::max<Index>(0, centre - width + 1);
    const Index end = std::min(std::ssize(levels), centre + width);
    const double slope = 1 / static_cast<double>(width);
    const auto bump = [&](Index i) { return std::max(0.0, 1 - slope * static_cast<double>(std::abs(i - centre))); };
    double least = -HUGE_VAL;
    double most = HUGE_VAL;
    for (Index i = first; i < end; ++i) {
      if (bands[i].first == bands[i].second) return;
      least = std::max(least, (bands[i].first - levels[i]) / bump(i));
      most = std::min(most, (bands[i].second - levels[i]) / bump(i));
    }
    double precision = first == 0 ? bump(0) * bump(0) : 0;
    double pull = first == 0 ? bump(0) * levels[0] : 0;
    for (Index i = std::max<Index>(first, 1); i <= end && i < std::ssize(levels); ++i) {
      const double change = bump(i) - memory * bump(i - 1);
      precision += change * change / (1 - memory * memory);
      pull += change * (levels[i] - memory * levels[i - 1]) / (1 - memory * memory);
    }
    const double mean = -pull / precision;
    const double radius = std::sqrt(mean * mean - 2 * std::log(uniform()) / precision);
    const double height = std::lerp(std::max(least, mean - radius), std::min(most, mean + radius), uniform());
    for (Index i = first; i < end; ++i) levels[i] += height * bump(i);
  }

  double memory;
  std::vector<double> levels;
  std::vector<std::pair<double, double>> bands;
};

}  // namespace

void warp_moves(const Channel& channel, double scale, Seed seed, std::span<double> values) {
  Uniforms uniform(seed);
  double before = NAN;
  double added = 0;
  for (double& value : values) {
    const double half_step = channel.warped_half_step(value);
    value = channel.warped(value);
    if (std::isnan(value)) continue;
    const double move = value - std::exchange(before, value);
    if (std::abs(move) > channel.outlying_move) {
      added -= move;
    } else if (channel.stickiness > 0 && !std::isnan(move)) {
      const double zone = channel.stickiness * scale;
      const double within = 2 * uniform() - 1;
      added += move == 0 ? within * (zone + half_step) : std::copysign(zone, move) + within * half_step;
    }
    value += added;
  }
}

// A value halfway to the next belongs to neither.
BandDrawer::BandDrawer(const Channel& channel)
    : channel_(channel), reach_(channel.by_ratio ? 0 : 0.499 * channel.step) {
  for (const double level : std::span(channel.bands.levels).subspan(1, channel.bands.levels.size() - 2)) {
    const double value = channel.bands(level);
    const auto [low, high] = channel.bands.band_of(value, reach_);
    for (const double edge : {low, high}) {
      const bool inner = edge > channel.bands.levels.front() && edge < channel.bands.levels.back();
      if (inner && std::abs(edge) < std::abs(threshold_)) threshold_ = edge;
    }
  }
}

void BandDrawer::observe(std::span<const double> values) {
  double before = NAN;
  for (const double value : values) {
    const double side = channel_.bands.middle_of(value) - threshold_;
    moves_ += std::isnan(side + before) ? 0 : 1;
    crossings_ += side * std::exchange(before, side) < 0 ? 1 : 0;
  }
}

// The process crosses a level u in about `acos(memory) exp(-u^2 / 2) / pi` of its moves.
double BandDrawer::memory() const {
  const double angle = std::numbers::pi * (crossings_ + 1) / (moves_ + 2) * std::exp(threshold_ * threshold_ / 2);
  return std::cos(std::clamp(angle, 0.01, std::numbers::pi / 2));
}

void BandDrawer::draw(Seed seed, std::span<double> values) const {
  const Bands& bands = channel_.bands;
  Uniforms uniform(seed);
  BandedPath path{memory()};
  const auto seen = std::ranges::find_if(values, [](double value) { return !std::isnan(value); });
  if (seen == values.end()) return;
  double last = *seen;
  for (const double value : channel_.fixed ? std::span(seen, 1) : values) {
    auto [low, high] = bands.band_of(std::isnan(value) ? last : last = value, reach_);
    const bool narrow = high - low < kNarrowBand * std::sqrt(1 - path.memory * path.memory);
    path.levels.push_back(std::lerp(low, high, narrow ? uniform() : 0.5));
    if (low == bands.levels.front() || std::isnan(value)) low = -HUGE_VAL;
    if (high == bands.levels.back() || std::isnan(value)) high = HUGE_VAL;
    const bool settled = narrow && std::isfinite(high - low);
    path.bands.emplace_back(settled ? path.levels.back() : low, settled ? path.levels.back() : high);
  }
  const Index count = std::ssize(path.levels);
  for (int sweep = 0; sweep < kSweeps; ++sweep) {
    for (Index width = kWidestBump; width >= 1; width /= 2) {
      for (auto centre = static_cast<Index>(uniform() * static_cast<double>(std::min(width, count))); centre < count;
           centre += width)
        path.add_bump(centre, width, uniform);
    }
  }
  for (Index i = 0; i < std::ssize(values); ++i) values[i] = path.levels[channel_.fixed ? 0 : i] + 0 * values[i];
}

}  // namespace fusde
