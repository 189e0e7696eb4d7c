// From series of rows to a split data set.
#pragma once

#include <string>
#include <vector>

#include <fusde/gan/dataset.hpp>

namespace fusde {

/// The rows that share a label and an id, or one path of an array.
struct Record {
  std::string source;  ///< For messages.
  std::string label;
  std::string id;
  std::vector<double> times;   ///< Empty if there is no time column.
  std::vector<double> values;  ///< [rows, columns]
};

struct Records {
  std::vector<std::string> channels;  ///< The columns, conditions included.
  std::vector<Record> records;
  bool are_paths = false;  ///< Whether each is a whole path, from an id or an array, or a long series.
  bool dated = false;      ///< Whether the times are seconds since 1970.
  /// For each column, the texts that its codes stand for; none for a column of numbers.
  std::vector<std::vector<std::string>> categories;
  std::vector<std::string> notes;

  bool holds_codes(std::size_t column) const { return column < categories.size() && !categories[column].empty(); }
  bool timed() const;

  /// Appends the paths of [paths, points, channels] or [paths, points], or if `long_series`, the rows of
  /// [rows, channels] or [rows]. The channels are named x0, x1, ... `chosen` picks some of them.
  void add_array(const Array& array, bool long_series, const std::vector<std::string>& chosen = {});
  /// Puts each record in time order, and joins those that carry on from each other.
  void tidy();
};

/// Over all rows, in time order and the data's units. NaN where a channel has no values.
struct ChannelSummary {
  std::string name;
  Index missing;
  double first;
  double last;
  double mean;
};

struct LoadedData {
  Dataset data;
  Split split;
  bool uncut = false;  ///< The paths are whole long series, since there was no window.
  Index rows = 0;
  std::vector<ChannelSummary> channels;
  std::vector<std::string> notes;  ///< Everything that was guessed or left out.

  void note_unknown_conditions();
  /// Throws if the paths are uncut.
  void require_paths() const;
};

/// The records must be tidy. With `split_preferred`, a `split_at` that does not suit them gives way to the default
/// split.
LoadedData cut_records(Records records, const TableOptions& options, bool split_preferred = false);

}  // namespace fusde
