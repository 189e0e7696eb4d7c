#pragma once

#include <span>
#include <string>
#include <vector>

#include <fusde/core/array.hpp>
#include <fusde/gan/table_options.hpp>

namespace fusde {

inline constexpr Index kMaxChannels = 256;
inline constexpr Index kMaxLabels = 1024;
inline constexpr Index kMaxDatasetValues = Index{1} << 30;

/// 0, 1, 2, ...
std::vector<double> counting_times(Index points);

/// Paths on one grid of times, in the data's own units. NaN is a gap, and gaps at the end make a path shorter.
struct Dataset {
  std::vector<std::string> channels;
  std::vector<double> times;
  std::vector<double> values;  ///< [paths, points, channels], or with `offsets` [rows, channels]
  std::vector<std::string> label_names;
  std::vector<Index> labels;      ///< One for each path, or none.
  std::vector<Index> first_rows;  ///< For windows, where each begins in its series. Empty for independent paths.
  /// For windows, [labels or 1, channels]: the latest value, which may lie past the last window. NaN if there is none.
  std::vector<double> last_values;
  Index context = 0;  ///< How many points at the start of each path are history, which a model is given and continues.
  std::vector<std::string> condition_names;
  std::vector<double> conditions;  ///< [paths, condition names]; NaN where one is unknown.
  /// If given, paths are views that may overlap, and this is the row of `values` at which each begins.
  std::vector<Index> offsets;
  Reading reading;

  /// From [paths, points, channels] or [paths, points], at times 0, 1, 2, ...
  static Dataset from_array(const Array& paths);

  Index points() const { return std::ssize(times); }
  Index channel_count() const { return std::ssize(channels); }
  Index path_size() const { return points() * channel_count(); }
  Index paths() const {
    return !offsets.empty() ? std::ssize(offsets) : path_size() == 0 ? 0 : std::ssize(values) / path_size();
  }
  Index offset_of(Index path) const { return offsets.empty() ? path * points() : offsets[path]; }
  double& at(Index path, Index point, Index channel) {
    return values[(offset_of(path) + point) * channel_count() + channel];
  }
  double at(Index path, Index point, Index channel) const {
    return values[(offset_of(path) + point) * channel_count() + channel];
  }

  std::span<const double> values_of(Index path) const {
    return std::span(values).subspan(offset_of(path) * channel_count(), path_size());
  }
  std::span<const double> row_of(Index path, Index point) const {
    return values_of(path).subspan(point * channel_count(), channel_count());
  }
  std::span<const double> history_of(Index path) const { return values_of(path).first(context * channel_count()); }
  std::span<const double> conditions_of(Index path) const {
    return std::span(conditions).subspan(path * condition_names.size(), condition_names.size());
  }

  /// What follows each history, from its last observed values on. Without a context, the same paths.
  Dataset futures() const;
  /// Copies, which do not overlap in memory.
  Dataset subset(std::span<const Index> chosen) const;
  /// At most `count` paths, evenly spaced.
  Dataset thinned(Index count) const;
  /// Whether any two windows share rows.
  bool overlaps() const;
  /// Throws, with the cause, unless the paths can be modelled.
  void check() const;
};

/// At most `most` of the numbers under `count`.
std::vector<Index> evenly_spaced(Index count, Index most);
std::vector<Index> evenly_spaced(std::span<const Index> paths, Index most);
/// A path's first value in one channel that is not a gap; NaN if there is none.
double first_value(const Dataset& data, Index path, Index channel);
/// Among these paths.
std::vector<double> label_shares(const Dataset& data, std::span<const Index> paths);

/// Indices of paths.
struct Split {
  std::vector<Index> train;
  std::vector<Index> validation;
  std::vector<Index> test;
};

/// About 80, 10 and 10%, by position alone. Windows are split by blocks of rows that are the same in every series, and
/// a window that reaches into another part's block is left out, so no row is in two parts. A label that would have
/// no training path trains on all of its paths. With too few paths, the two held-out parts are empty.
Split split_dataset(const Dataset& data);

/// Indices of the labels that no training path has.
std::vector<Index> untrained_labels(const Dataset& data, const Split& split);

/// Of the paths, their labels and conditions, and the split.
std::string fingerprint(const Dataset& data, const Split& split);

/// Paths that end before `time` are for training. Of those that begin from then on, the earlier half are for
/// validation, and those that begin after all of these have ended are for testing.
Split split_at(std::span<const double> begins, std::span<const double> ends, double time);

}  // namespace fusde
