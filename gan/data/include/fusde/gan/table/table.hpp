// Named columns, as a CSV file or a data frame holds them, before any has a role.
#pragma once

#include <algorithm>
#include <limits>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

#include <fusde/gan/table/dates.hpp>
#include <fusde/gan/table/numbers.hpp>

namespace fusde {

/// A refusal whose message already names the table.
struct TableError : std::invalid_argument {
  using std::invalid_argument::invalid_argument;
};

/// True and False are numbers, and so are amounts such as $5 or 4%. An elapsed time is a kTimeOfDay.
enum class CellKind { kGap, kNumber, kDate, kTimeOfDay, kText };

CellKind kind_of(std::string_view cell);
inline bool is_value(CellKind kind) { return kind != CellKind::kGap && kind != CellKind::kText; }

/// Holds `text`, or `values`, or nothing if it is not needed. A long column of numbers that is appended cell by cell
/// holds both: `text` then has only the cells whose value is kInText.
struct Column {
  static constexpr double kInText = std::numeric_limits<double>::infinity();

  std::string name;
  CellKind kind = CellKind::kGap;  ///< Of most cells that are not gaps. kGap also stands for "not yet known".
  bool is_index = false;        ///< Row names or a data frame's index, which is no channel unless it is named as one.
  std::string text;             ///< Each cell ends with a zero byte.
  std::vector<double> values;   ///< Numbers; or in seconds, dates since 1970 or durations. NaN is a gap.
  std::optional<char> decimal;  ///< The mark of the cells that became `values`.
};

/// What settles the decimal mark of numbers that are held as text.
struct DecimalHints {
  std::optional<char> given;  ///< By the user.
  std::optional<char> usual;  ///< In the table as a whole.
  bool points_may_group = false;
};

/// The conversions throw TableError with the row and the column.
struct Table {
  std::string source = "the table";
  std::vector<Column> columns;
  Index rows = 0;
  std::vector<Index> lines;  ///< Of each row, if the table is a file.
  DecimalHints decimals;
  std::vector<std::string> gap_texts;  ///< Beside the usual ones.
  Index expected_rows = 0;             ///< A guess, which saves `append` from moving the columns as they grow.

  /// Adds a column's cell of the row `rows`. Unless `as_text`, numbers are soon parsed as they come, to save memory.
  void append(std::size_t column, std::string_view cell, bool as_text);

  /// Whatever the name's case or padding.
  std::optional<std::size_t> find(std::string_view name) const;
  /// The same, but throws if there is none.
  std::size_t position(std::string_view name) const;
  bool has_all(const std::vector<std::string>& names) const;
  /// Such a column is known by its position, from 1.
  bool is_unnamed(std::size_t column) const { return columns[column].name == std::to_string(column + 1); }
  std::vector<std::string> names_of(const std::vector<std::size_t>& chosen) const;

  /// Sets the kind of each column of text from its cells.
  void classify();

  CellKind kind_of_cells(std::size_t column) const;
  bool is_gap(std::string_view cell) const {
    return fusde::is_gap(cell) || std::ranges::find(gap_texts, cell) != gap_texts.end();
  }
  bool is_gap_among_numbers(std::string_view cell) const { return is_gap(cell) || is_filler(cell); }

  /// NaN for gaps.
  std::vector<double> numbers(std::size_t column) const;
  /// Turns the column's text into `values`. Returns the currency or unit that its cells had, if any.
  std::string convert_to_numbers(std::size_t column);
  /// Seconds since 1970, with no gaps. An open order is settled by the whole column.
  std::vector<double> dates(std::size_t column, DateOrder order) const;
  /// Seconds, with no gaps.
  std::vector<double> times_of_day(std::size_t column) const;
  /// `values`, which are a column's times, unless one is a gap.
  std::vector<double> without_gaps(std::size_t column, std::vector<double> values) const;

  /// Calls `visit(row, cell)` for the cells that are held as text.
  template <class Visit>
  void for_each_text(std::size_t column, const Visit& visit) const {
    const Column& held = columns[column];
    for (std::size_t row = 0, at = 0; at < held.text.size(); ++row) {
      if (!held.values.empty() && held.values[row] != Column::kInText) continue;
      const std::string_view cell(held.text.data() + at);
      visit(static_cast<Index>(row), cell);
      at += cell.size() + 1;
    }
  }

  /// The same, but they must be all of the column.
  template <class Visit>
  void for_each_cell(std::size_t column, const Visit& visit) const {
    if (!columns[column].values.empty() || std::ranges::count(columns[column].text, '\0') != rows)
      fail(0, column, "the column must be given as text, with a cell for each row");
    for_each_text(column, visit);
  }

  /// Such as "line 12", for a message.
  std::string place_of(Index row) const;
  [[noreturn]] void fail(Index row, std::size_t column, const std::string& cause) const;
};

}  // namespace fusde
