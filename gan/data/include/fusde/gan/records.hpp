// From the rows of tables or arrays to a split data set. The command line and Python both go through here.
#pragma once

#include <array>
#include <optional>
#include <string>
#include <string_view>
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

/// A column of labels or ids. Empty if there is none.
struct RowGroups {
  std::vector<std::string> names;
  std::vector<Index> of_row;
};

struct Records {
  std::vector<std::string> channels;  ///< The columns, conditions included.
  std::vector<Record> records;
  bool are_paths = false;  ///< Whether each is a whole path, from an id or an array, or a long series.
  std::vector<std::string> notes;

  /// Appends the paths of [paths, points, channels] or [paths, points], or if `long_series`, the rows of
  /// [rows, channels] or [rows]. The channels are named x0, x1, ... `chosen` picks some of them.
  void add_array(const Array& array, bool long_series, const std::vector<std::string>& chosen = {});
  /// Appends a record for each pair of label and id, in order of appearance. `times` may be empty.
  void add_table(const std::string& source, const std::vector<std::vector<double>>& columns,
                 const std::vector<double>& times, const RowGroups& labels, const RowGroups& ids);
  /// Makes sentinels gaps, puts each record in time order, and joins those that carry on from each other.
  void tidy(std::span<const double> missing);
};

struct CutOptions {
  std::optional<Index> window;
  std::optional<Index> stride;
  Index context = 0;  ///< Rows before each window, or at the start of each path, that are its history.
  std::vector<std::string> conditions;  ///< Columns whose value at a path's start is a condition.
  RowClock clock = RowClock::kAuto;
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

  /// Throws if the paths are uncut.
  void require_paths() const;
};

/// The records must be tidy. With `split_time`, the data from then on is held out.
LoadedData cut_records(Records records, const CutOptions& options, std::optional<double> split_time = {});

}  // namespace fusde
