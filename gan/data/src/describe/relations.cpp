// The rules that tie channels to each other.
#include <map>
#include <numeric>
#include <utility>

#include <fusde/gan/running_moments.hpp>
#include <fusde/gan/table/text.hpp>

#include "observations.hpp"

namespace fusde {
namespace {

// An ordering that rows taken at random break less often than this follows from the channels' own ranges.
constexpr double kLeastOverlap = 0.002;
// A gap needs both channels, so the other must be there in most of the rows.
constexpr double kLeastTogether = 0.8;
constexpr Index kFewestTies = 20;

bool tied(double a, double b) { return std::abs(a - b) <= 1e-14 * std::abs(a); }

struct Pairing {
  bool copies = false;
  bool ordered = false;
  bool strict = false;
};

Pairing compare(const Observations& low, const Observations& high) {
  const Index count = std::ssize(low.values);
  const Index allowed = allowed_exceptions(count);
  SignEvidence evidence;
  Index together = 0;
  Index either = 0;
  Index ties = 0;
  Index crossings = 0;
  for (Index first = 0; first < count; first += low.points) {
    double before = NAN;
    for (Index i = first; i < first + low.points; ++i) {
      either += !std::isnan(low.values[i]) || !std::isnan(high.values[i]) ? 1 : 0;
      const double gap = tied(high.values[i], low.values[i]) ? 0 : high.values[i] - low.values[i];
      if (std::isnan(gap)) continue;
      ++together;
      ties += gap == 0 ? 1 : 0;
      evidence.add(std::exchange(before, gap), gap);
      if (evidence.breaches() > allowed) return {};
    }
  }
  if (static_cast<double>(together) < kLeastTogether * static_cast<double>(either)) return {};
  for (Index i = 0; i < count; ++i) crossings += high.values[i] < low.values[i * 7919 % count] ? 1 : 0;
  if (static_cast<double>(crossings) < kLeastOverlap * static_cast<double>(together)) return {};
  if (ties >= kFewestTies && together - ties <= allowed && ties >= 100 * (together - ties)) return {.copies = true};
  const bool piles_up = evidence.breaches() == 0 && ties >= kFewestTies && together - ties >= kFewestTies;
  return {.ordered = evidence.compelling() || piles_up, .strict = ties == 0};
}

// `below[high]` lists the channels that stay under it. Each connected group has one rank that is modelled as it is, and
// the others are gaps outwards from that.
class Orderings {
 public:
  explicit Orderings(Index channels) : below_(channels) {}

  void add(Index low, Index high, bool strict) {
    if (!reaches(low, high)) below_[high][low] = strict;
  }

  void relate(std::vector<Channel>& channels) {
    const Index count = std::ssize(below_);
    std::vector<Index> ranks(count);
    std::vector<Index> groups(count);
    std::iota(groups.begin(), groups.end(), 0);
    for (bool changed = true; std::exchange(changed, false);) {
      for_each_pair([&](Index low, Index high, bool /*strict*/) {
        changed = changed || ranks[high] <= ranks[low] || groups[high] != groups[low];
        ranks[high] = std::max(ranks[high], ranks[low] + 1);
        groups[high] = groups[low] = std::min(groups[high], groups[low]);
      });
    }
    // The widest rank, and a fixed channel's before any: a gap from a moving channel cannot keep it fixed.
    std::map<Index, std::map<Index, Index>> merits;
    for (Index i = 0; i < count; ++i) merits[groups[i]][ranks[i]] += channels[i].fixed ? count : 1;
    for_each_pair([&](Index low, Index high, bool strict) {
      const auto base = std::ranges::max_element(merits[groups[low]], {}, [](auto& entry) { return entry.second; });
      const bool upwards = ranks[high] > base->first;
      Channel& related = channels[upwards ? high : low];
      const Index other = upwards ? low : high;
      const auto implies = [&](const auto& between) { return between.first != low && reaches(between.first, low); };
      if (std::ranges::any_of(below_[high], implies) || (related.fixed && !channels[other].fixed)) return;
      related.strict = strict && (related.others.empty() || related.strict);
      related.relation = upwards ? Relation::kAbove : Relation::kBelow;
      related.others.push_back(other);
    });
  }

 private:
  template <class Visit>
  void for_each_pair(const Visit& visit) const {
    for (Index high = 0; high < std::ssize(below_); ++high) {
      for (const auto& [low, strict] : below_[high]) visit(low, high, strict);
    }
  }

  bool reaches(Index high, Index low) const {
    std::vector<bool> seen(below_.size());
    for (std::vector<Index> open{high}; !open.empty() && !seen[low];) {
      const Index next = open.back();
      open.pop_back();
      for (const auto& [under, strict] : below_[next]) {
        if (!seen[under]) open.push_back(under);
        seen[under] = true;
      }
    }
    return seen[low];
  }

  std::vector<std::map<Index, bool>> below_;
};

// Whether the gap between two channels stays within the distance that one of them moves in a path.
bool stays_near(const Channel& form, const Observations& lead, const Observations& other) {
  constexpr Index kMostPaths = 256;
  RunningMoments gaps;
  RunningMoments moves;
  Index rows = 0;
  for (Index path = 0; path < lead.paths(); path += ceil_div(lead.paths(), kMostPaths)) {
    const double first = form.warped(lead.path(path).front());
    for (Index point = 0; point < lead.points; point += ceil_div<Index>(lead.points, 8), ++rows) {
      const double level = form.warped(lead.path(path)[point]);
      gaps.add(form.warped(other.path(path)[point]) - level);
      moves.add(level - first);
    }
  }
  return static_cast<double>(gaps.count()) >= kLeastTogether * static_cast<double>(rows) &&
         gaps.deviation() < moves.root_mean_square();
}

}  // namespace

void find_relations(std::vector<Channel>& channels, std::span<const Observations> columns, std::vector<bool> free) {
  const Index count = std::ssize(channels);
  std::map<std::pair<Index, Index>, bool> ordered;
  for (Index first = 0; first < count; ++first) {
    for (Index second = first + 1; free[first] && second < count; ++second) {
      if (!free[second]) continue;
      const Pairing up = compare(columns[first], columns[second]);
      if (up.copies) {
        channels[second] = {.name = channels[second].name, .scale = 0, .relation = Relation::kCopy, .others = {first}};
        free[second] = false;
      } else if (up.ordered) {
        ordered[{first, second}] = up.strict;
      } else if (const Pairing down = compare(columns[second], columns[first]); down.ordered) {
        ordered[{second, first}] = down.strict;
      }
    }
  }
  Orderings orderings(count);
  for (const auto& [pair, strict] : ordered) {
    if (free[pair.first] && free[pair.second]) orderings.add(pair.first, pair.second, strict);
  }
  orderings.relate(channels);
}

void find_followers(std::vector<Channel>& channels, std::span<const Observations> columns,
                    const std::vector<bool>& free) {
  std::vector<Index> wanderers;
  for (Index i = 0; i < std::ssize(channels); ++i) {
    if (free[i] && channels[i].anchored && channels[i].scale > 0) wanderers.push_back(i);
  }
  // Samples start at the lead's last value, and a bar's last value is its close.
  std::stable_partition(wanderers.begin(), wanderers.end(),
                        [&](Index i) { return lowercase(channels[i].name).find("close") != std::string::npos; });
  for (auto lead = wanderers.begin(); lead != wanderers.end(); ++lead) {
    for (auto other = lead + 1; channels[*lead].anchored && other != wanderers.end(); ++other) {
      Channel& follower = channels[*other];
      if (!follower.anchored || follower.warp != channels[*lead].warp ||
          !stays_near(follower, columns[*lead], columns[*other]))
        continue;
      follower.anchored = false;
      follower.outlying_move = HUGE_VAL;
      follower.relation = Relation::kFollows;
      follower.others = {*lead};
    }
  }
}

}  // namespace fusde
