// The rules that one channel keeps by itself.
#include <limits>
#include <numeric>
#include <utility>

#include <fusde/gan/running_moments.hpp>
#include <fusde/gan/table/text.hpp>

#include "observations.hpp"

namespace fusde {
namespace {

// A finer grid is only how many digits were printed.
constexpr int kMostDecimals = 4;
// An extreme is a bound if it recurs this often, in this many separate paths.
constexpr Index kFewestAtBound = 10;
constexpr Index kFewestPathsAtBound = 5;
// Fewer paths or moves than these can keep a rule by chance.
constexpr Index kFewestFixedPaths = 10;
constexpr Index kFewestOneWayMoves = 40;
// Data whose least value is further from zero than this many deviations does not reach it by chance.
constexpr double kSafeDeviations = 1.5;

// A bound on the side of `sign`, which is -1 for below.
class BoundFinder {
 public:
  BoundFinder(const Observations& column, std::span<const double> sorted, double sign)
      : column_(column), sorted_(sorted), sign_(sign) {}

  // Where values pile up. A density that just fades out on a grid has fewer at its last value than at the one before.
  double pile() const {
    const Index count = std::ssize(sorted_);
    const double value = ranked(std::min(allowed_exceptions(count), count - 1));
    const auto [first, end] = std::equal_range(sorted_.begin(), sorted_.end(), value);
    const Index repeats = end - first;
    const Index beyond = sign_ > 0 ? sorted_.end() - end : first - sorted_.begin();
    if (beyond + repeats == count || repeats < std::max(kFewestAtBound, 100 * beyond)) return sign_ * HUGE_VAL;
    const auto [next_first, next_end] = std::equal_range(sorted_.begin(), sorted_.end(), ranked(beyond + repeats));
    const Index next = next_end - next_first;
    Index paths = 0;
    for (Index path = 0; path < column_.paths() && paths < kFewestPathsAtBound; ++path)
      paths += std::ranges::count(column_.path(path), value) > 0 ? 1 : 0;
    const bool spread_out = paths >= std::min(kFewestPathsAtBound, column_.paths());
    return spread_out && (2 * repeats >= next || 50 * repeats >= count) ? value : sign_ * HUGE_VAL;
  }

  SignEvidence evidence(double bound) const {
    SignEvidence evidence;
    for (Index path = 0; path < column_.paths(); ++path) {
      double before = NAN;
      for (const double value : column_.path(path)) {
        if (!std::isnan(value)) evidence.add(std::exchange(before, sign_ * (bound - value)), sign_ * (bound - value));
      }
    }
    return evidence;
  }

  // Whether the few values past zero are mistakes, and not the end of a tail: many others lie nearer to it.
  bool only_mistakes_pass_zero(Index breaches) const {
    const double worst = std::abs(ranked(0));
    const auto nearer = std::ranges::count_if(sorted_, [&](double value) { return std::abs(value) <= worst; });
    const Index count = std::ssize(sorted_);
    return breaches <= allowed_exceptions(count) &&
           (nearer >= 100 * breaches ||
            std::abs(ranked(std::min(breaches, count - 1))) > std::abs(ranked(count / 2)) / 2) &&
           count >= 100 * breaches;
  }

  double ranked(Index from_end) const { return sign_ > 0 ? sorted_.end()[-1 - from_end] : sorted_[from_end]; }

 private:
  const Observations& column_;
  std::span<const double> sorted_;
  double sign_;
};

bool is_named_as_humidity(const std::string& name) {
  const std::string plain = lowercase(name);
  const auto has = [&](const char* part) { return plain.find(part) != std::string::npos; };
  const bool is_rh = plain.starts_with("rh") && (plain.size() == 2 || plain[2] < 'a' || plain[2] > 'z');
  return is_rh || plain.ends_with("_rh") || has("humid");
}

double find_bound(Channel& channel, const Observations& column, std::span<const double> sorted, double sign) {
  const BoundFinder finder(column, sorted, sign);
  if (const double pile = finder.pile(); std::isfinite(pile)) return pile;
  const double middle = sorted[sorted.size() / 2];
  if (sign * middle <= 0 &&
      sign * finder.ranked(std::min(allowed_exceptions(std::ssize(sorted)), std::ssize(sorted) - 1)) <= 0) {
    const SignEvidence evidence = finder.evidence(0);
    if (evidence.compelling()) return 0;
    if (evidence.breaches() == 0 || finder.only_mistakes_pass_zero(evidence.breaches())) {
      RunningMoments moments;
      for (const double value : sorted) moments.add(value);
      channel.sign_by_chance = -sign * finder.ranked(0) < kSafeDeviations * moments.deviation();
      return 0;
    }
  }
  if (sign > 0 && is_named_as_humidity(channel.name) &&
      finder.evidence(100).breaches() <= allowed_exceptions(std::ssize(sorted)))
    return 100;
  // Shares, percentages and correlations.
  for (const double bound : {sign, 100 * sign}) {
    const double reach = sign * finder.ranked(std::ssize(sorted) / 100) / std::abs(bound);
    if (reach > 0.8 && reach <= 1 && finder.evidence(bound).compelling()) return bound;
  }
  return sign * HUGE_VAL;
}

void find_path_rules(Channel& channel, const Observations& column, Index distinct) {
  std::array<Index, 2> moves{};  // down, up
  Index paths = 0;
  Index last_path = -1;
  column.for_each_move([&](Index path, double before, double after) {
    paths += std::exchange(last_path, path) != path ? 1 : 0;
    if (after != before) ++moves.at(after > before ? 1 : 0);
  });
  const Index changes = moves[0] + moves[1];
  // A mistake makes two changes. A flag that has switched once is no mistake.
  channel.fixed =
      paths >= kFewestFixedPaths &&
      (changes == 0 || (changes <= 2 * allowed_exceptions(paths) && paths >= 50 && distinct > 10 * changes));
  const Index against = std::ranges::min(moves);
  if (!channel.fixed && changes >= kFewestOneWayMoves + 200 * against && against <= allowed_exceptions(changes))
    channel.direction = moves[1] > moves[0] ? Direction::kRising : Direction::kFalling;
}

}  // namespace

std::vector<double> Observations::sorted(bool once_a_path) const {
  // Enough to place a share of a thousandth.
  constexpr Index kMost = 16384;
  std::vector<double> kept;
  if (once_a_path) {
    for (Index index = 0; index < paths(); ++index) {
      const auto found = std::ranges::find_if(path(index), [](double value) { return !std::isnan(value); });
      if (found != path(index).end()) kept.push_back(*found);
    }
  } else {
    std::ranges::copy_if(values, std::back_inserter(kept), [](double value) { return !std::isnan(value); });
  }
  if (const Index count = std::ssize(kept); count > kMost) {
    // An even stride could fall in step with the paths or with a season.
    for (Index i = 0; i < kMost; ++i) kept[i] = kept[(i * count + (i * 7919) % kMost * count / kMost) / kMost];
    kept.resize(kMost);
  }
  std::ranges::sort(kept);
  return kept;
}

double grid_step(std::span<const double> sorted) {
  const bool single = std::ranges::all_of(sorted, [](double value) { return static_cast<float>(value) == value; });
  const double precision = single ? std::numeric_limits<float>::epsilon() : 1e-14;
  const Index allowed = std::ssize(sorted) >= 100 ? allowed_exceptions(std::ssize(sorted)) : 0;
  double parts = 1;
  for (int decimals = 0; decimals <= kMostDecimals; ++decimals, parts *= 10) {
    const double largest = parts * std::max(-sorted.front(), sorted.back());
    // Past this, every number looks whole.
    if (largest * precision > 0.1 && (decimals > 0 || largest > 1e15 || single)) break;
    std::vector<std::int64_t> wholes;
    Index misses = 0;
    for (auto value = sorted.begin(); value != sorted.end() && misses <= allowed; ++value) {
      const double scaled = *value * parts;
      if (std::abs(scaled - std::round(scaled)) <= (decimals > 0 ? precision * std::abs(scaled) : 0) + 1e-9) {
        wholes.push_back(std::llround(scaled));
      } else {
        ++misses;
      }
    }
    if (misses > allowed) continue;
    // The common factor of a stretch of values, unless more than the odd one lacks it.
    std::int64_t best = 1;
    for (std::size_t half = 0; half < 2; ++half) {
      std::int64_t factor = 0;
      for (std::size_t i = half; i < wholes.size() && factor != 1; i += 2) factor = std::gcd(factor, wholes[i]);
      if (factor > best &&
          misses + std::ranges::count_if(wholes, [&](auto whole) { return whole % factor != 0; }) <= allowed)
        best = factor;
    }
    return static_cast<double>(best) / parts;
  }
  return 0;
}

void find_support(Channel& channel, const Observations& column, std::span<const double> sorted) {
  Index distinct = 1;
  for (std::size_t i = 1; i < sorted.size(); ++i) distinct += sorted[i] != sorted[i - 1] ? 1 : 0;
  if (distinct == 1) return;
  channel.step = grid_step(sorted);
  const bool flag = distinct == 2 && std::ssize(sorted) >= 2 * kFewestAtBound;
  channel.lower = flag ? sorted.front() : find_bound(channel, column, sorted, -1);
  channel.upper = flag ? sorted.back() : find_bound(channel, column, sorted, 1);
  // A rare zero is allowed for, but where there is none, samples have none.
  if (channel.lower == 0 && std::ranges::count(column.values, 0) == 0)
    channel.lower = channel.step > 0 ? channel.step : std::numeric_limits<float>::min();
  find_path_rules(channel, column, distinct);
}

}  // namespace fusde
