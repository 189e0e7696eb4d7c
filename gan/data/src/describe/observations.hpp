// What the parts of `describe` share.
#pragma once

#include <algorithm>
#include <cmath>
#include <span>
#include <string>
#include <vector>

#include <fusde/gan/description.hpp>

namespace fusde {

/// One channel of some training paths that share no rows.
struct Observations {
  std::vector<double> values;  ///< [paths, points]
  Index points;
  std::span<const Index> labels;  ///< Empty if there are none.

  Index paths() const { return std::ssize(values) / points; }
  std::span<const double> path(Index index) const { return std::span(values).subspan(index * points, points); }
  Index label(Index index) const { return labels.empty() ? 0 : labels[index]; }

  /// Calls `visit(path, before, after)` for each pair of observations with only gaps between them.
  template <class Visit>
  void for_each_move(const Visit& visit) const {
    for (Index index = 0; index < paths(); ++index) {
      double before = NAN;
      for (const double value : path(index)) {
        if (std::isnan(value)) continue;
        if (!std::isnan(before)) visit(index, before, value);
        before = value;
      }
    }
  }

  /// Evenly spread observations, in order. With `once_a_path`, each path's first.
  std::vector<double> sorted(bool once_a_path = false) const;
};

/// How many of so many rows may be mistakes, and break a rule that still holds.
inline Index allowed_exceptions(Index rows) { return 1 + rows / 2000; }

/// What a quantity, seen along paths, says about whether it can be negative.
class SignEvidence {
 public:
  /// `before` is NaN at a path's start.
  void add(double before, double value) {
    ++rows_;
    breaches_ += value < 0 ? 1 : 0;
    // The opposite move would have gone below zero.
    close_calls_ += before >= 0 && value >= 0 && (value > 2 * before || before > 2 * value) ? 1 : 0;
  }

  Index breaches() const { return breaches_; }
  /// Each close call that does not cross halves the chance that nothing stands in the way. One move can make two.
  bool compelling() const { return close_calls_ >= 40 + 100 * breaches_ && breaches_ <= allowed_exceptions(rows_); }

 private:
  Index rows_ = 0;
  Index breaches_ = 0;
  Index close_calls_ = 0;
};

/// The user's word on one channel.
class Overrules {
 public:
  /// Picks out this channel's. Throws on any that is malformed or names no channel.
  Overrules(const std::vector<std::string>& all, const Dataset& data, Index channel);

  /// Whether the rule of this name is left to the data.
  bool leaves(std::string_view key) const;
  bool leaves_relations() const;
  void apply(Channel& channel) const;

 private:
  std::vector<std::string> names_;
  std::vector<std::pair<std::string, std::string>> given_;
};

/// Makes them gaps in the column, and counts them.
Index take_out_outliers(Channel& channel, Observations& column);
/// Sets the longest move of a warped column that is not an outlier, and gives the places of the longer ones.
std::vector<Index> find_jumps(Channel& channel, const Observations& warped);

/// Sets the bounds, the grid and what holds along a path.
void find_support(Channel& channel, const Observations& column, std::span<const double> sorted);
/// Zero if there is none.
double grid_step(std::span<const double> sorted);

/// Finds copies and orderings among the channels that are `free`.
void find_relations(std::vector<Channel>& channels, std::span<const Observations> columns, std::vector<bool> free);
/// Relates anchored channels that stay near each other to one of them.
void find_followers(std::vector<Channel>& channels, std::span<const Observations> columns,
                    const std::vector<bool>& free);

/// Sets the warp, and whether the channel is anchored.
void choose_form(Channel& channel, const Observations& own, std::span<const double> sorted, bool windows);
/// Sets the shifts, scales and stickiness. With a context, moves count from the history's end.
void fit_scaling(Channel& channel, const Observations& own, Index labels, Index context, bool may_stick);

PathLaw fit_law(const Description& description, const Dataset& data, std::span<const Index> train);

}  // namespace fusde
