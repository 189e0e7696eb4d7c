// From tables or arrays to paths or a history. The command and Python both go through here.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include <fusde/gan/records.hpp>
#include <fusde/gan/table/precedent.hpp>
#include <fusde/gan/table/table.hpp>

namespace fusde {

/// What a reader wants of a column. kValues may be given as text too.
enum class ColumnNeed { kNothing, kValues, kText };

/// Adds a number or a text that stands for a gap. A number, or "none", ends the search for evident sentinels.
void add_missing(TableOptions& options, std::string_view marker);

/// What an array does not say about itself. Any of these may be empty.
struct ArrayAxes {
  std::vector<std::string> channels;
  std::vector<double> times;        ///< Of each point.
  std::vector<std::string> labels;  ///< Of each path.
};

/// One series, for a forecast to continue.
struct History {
  std::vector<double> values;      ///< [points, channels], oldest first.
  std::string label;               ///< Empty if the table has none.
  std::vector<double> conditions;  ///< Their latest values; empty unless the table has them all.
  std::vector<std::string> notes;
};

/// Gives columns their roles and gathers their rows. The first table settles the channels of those after it.
class TableReader {
 public:
  /// With a precedent, what the options leave open is read as that model's training data was.
  explicit TableReader(TableOptions options, std::optional<Precedent> precedent = {});

  /// The names that the next table is likely to have, which tell a file's header from its other lines.
  std::vector<std::string> expected_names() const;
  /// The texts, beside the usual ones, that stand for a gap in the next table.
  const std::vector<std::string>& gap_texts() const;
  /// For each column of a table that has only its names and kinds so far.
  std::vector<ColumnNeed> needs(const Table& outline) const;

  void add(Table table);
  /// [paths, points, channels] or [paths, points]; or with a window, or for a history, [rows, channels] or [rows].
  void add(const Array& array, const ArrayAxes& axes = {});
  void note(std::string text) { records_.notes.push_back(std::move(text)); }

  LoadedData paths() &&;
  /// Needs a precedent that is for a history. `label` picks one of several series.
  History history(const std::optional<std::string>& label) &&;

 private:
  TableOptions options_for(const Table& table) const;
  TableOptions options_if_wide(const Table& table) const;
  std::vector<std::string> known_categories(const std::string& channel, std::size_t position) const;
  void tidy();

  TableOptions given_;
  std::optional<Precedent> precedent_;
  TableOptions settled_;  ///< By the first table or array.
  Records records_;
};

}  // namespace fusde
