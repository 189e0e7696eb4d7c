#include <fusde/gan/channel.hpp>

#include <limits>

#include <fusde/core/error.hpp>
#include <fusde/gan/channel_formulas.hpp>

namespace fusde {

double Channel::least() const {
  const bool positive = relation == Relation::kNone && (warp == Warp::kLog || (warp == Warp::kSoftplus && lower != 0));
  return positive ? std::max<double>(lower, std::numeric_limits<float>::min()) : lower;
}

bool Channel::takes(double value) const {
  const bool keeps_sign = others.empty() && (warp == Warp::kLog || warp == Warp::kSoftplus);
  return !std::isinf(value) && !(keeps_sign && (least() > 0 ? value <= 0 : value < 0));
}

double Channel::warped(double own) const {
  // The softplus never reaches zero, so a rare zero counts as this many knees.
  constexpr double kNearZero = 0.01;
  if (warp == Warp::kBands) return bands.middle_of(own);
  if (own <= 0 && warp == Warp::kLog) return NAN;
  return formulas::warped(*this, own <= 0 && warp == Warp::kSoftplus ? kNearZero * knee : own);
}

double own_value(std::span<const Channel> channels, Index channel, std::span<const double> row) {
  // Columns that were multiplied by one factor, as adjusted prices are, tie only to rounding.
  constexpr double kTie = 1e-14;
  const Channel& own = channels[channel];
  const double value = row[channel];
  if (own.relation == Relation::kNone) return value;
  if (std::ranges::any_of(own.others, [&](Index other) { return std::isnan(row[other]); })) return NAN;
  const double reference = formulas::reference_of(own, [&](Index other) { return row[other]; });
  if (std::abs(value - reference) <= kTie * std::abs(value)) return 0;
  if (own.by_ratio && !(value > 0 && reference > 0)) return NAN;
  const double gap = formulas::side_of(own) *
                     (own.by_ratio ? std::log(value / reference) : formulas::Grid(own.step).nearest(value - reference));
  return own.relation == Relation::kFollows ? gap : std::max(gap, 0.0);
}

std::vector<Index> decoding_order(std::span<const Channel> channels) {
  std::vector<Index> order;
  std::vector<bool> placed(channels.size());
  while (order.size() < channels.size()) {
    const std::size_t before = order.size();
    for (Index i = 0; i < std::ssize(channels); ++i) {
      const auto ready = [&](Index other) { return other >= 0 && other < std::ssize(channels) && placed[other]; };
      if (placed[i] || !std::ranges::all_of(channels[i].others, ready)) continue;
      placed[i] = true;
      order.push_back(i);
    }
    require(order.size() > before, "the channels' relations go round in a circle");
  }
  return order;
}

const Channel& root_of(std::span<const Channel> channels, Index channel) {
  while (!channels[channel].others.empty()) channel = channels[channel].others.front();
  return channels[channel];
}

}  // namespace fusde
