// Named columns, as a CSV file or a data frame holds them, before any has a role.
#pragma once

#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

#include <fusde/gan/table/dates.hpp>

namespace fusde {

/// A refusal whose message already names the table.
struct TableError : std::invalid_argument {
  using std::invalid_argument::invalid_argument;
};

/// True and False are numbers.
enum class CellKind { kGap, kNumber, kDate, kTimeOfDay, kText };

CellKind kind_of(std::string_view cell);

/// Holds `text`, or `values`, or nothing if it is not needed.
struct Column {
  std::string name;
  CellKind kind = CellKind::kGap;  ///< Of most cells that are not gaps. kGap also stands for "not yet known".
  bool is_index = false;           ///< A data frame's index, which is no channel unless it is named as one.
  std::string text;                ///< Each cell ends with a zero byte.
  std::vector<double> values;      ///< Numbers; or in seconds, dates since 1970 or durations. NaN is a gap.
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

  /// Whatever the name's case or padding.
  std::optional<std::size_t> find(std::string_view name) const;
  /// The same, but throws if there is none.
  std::size_t position(std::string_view name) const;
  bool has_all(const std::vector<std::string>& names) const;
  std::vector<std::string> names_of(const std::vector<std::size_t>& chosen) const;

  /// Sets the kind of each column of text from its cells.
  void classify();

  /// NaN for gaps.
  std::vector<double> numbers(std::size_t column) const;
  /// Seconds since 1970, with no gaps. An open order is settled by the whole column.
  std::vector<double> dates(std::size_t column, DateOrder order) const;
  /// Seconds, with no gaps.
  std::vector<double> times_of_day(std::size_t column) const;
  /// `values`, which are a column's times, unless one is a gap.
  std::vector<double> without_gaps(std::size_t column, std::vector<double> values) const;

  template <class Visit>
  void for_each_cell(std::size_t column, const Visit& visit) const {
    const std::string& text = columns[column].text;
    std::size_t at = 0;
    for (Index row = 0; row < rows; ++row) {
      if (at >= text.size()) fail(row, column, "the column must be given as text, with a cell for each row");
      const std::string_view cell(text.data() + at);
      visit(row, cell);
      at += cell.size() + 1;
    }
  }

  [[noreturn]] void fail(Index row, std::size_t column, const std::string& cause) const;
};

}  // namespace fusde
