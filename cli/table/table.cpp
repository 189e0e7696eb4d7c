#include "table/table.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

#include <fusde/core/error.hpp>

#include "table/csv_rows.hpp"
#include "text.hpp"

namespace fusde::cli {
namespace {

std::string quoted(std::string_view cell) { return message("'", cell.substr(0, 60), cell.size() > 60 ? "...'" : "'"); }

bool says_total(std::string_view cell) {
  if (cell.size() < 3 || cell.size() > 12 || cell.front() < 'A') return false;
  const std::string word = lowercase(cell.substr(0, cell.find(':')));
  return word == "total" || word == "totals" || word == "grand total" || word == "sum" || word == "average";
}

}  // namespace

Table::Table(std::filesystem::path file, Layout layout, const std::vector<std::size_t>& columns,
             std::vector<std::string>& notes)
    : file_(std::move(file)), layout_(std::move(layout)), columns_(layout_.names.size()) {
  const std::size_t width = layout_.names.size();
  const std::size_t needed = 1 + std::ranges::max(columns);
  std::vector<Index> skipped;
  Index totals = 0;
  bool ends_with_total = false;
  read_rows(file_, layout_.separator, [&](Index line, std::span<const std::string_view> cells) {
    if (line == layout_.header_line) return;
    const bool is_remark = cells.size() < width && std::ranges::all_of(cells, [](std::string_view cell) {
                             return kind_of(cell) == CellKind::kText;
                           });
    if (line < layout_.first_data_line || is_remark) return skipped.push_back(line);
    const bool overflows = cells.size() > width && !std::ranges::all_of(cells.subspan(width), &std::string_view::empty);
    if (cells.size() < needed || overflows) {
      throw FileError(message(file_.string(), ", line ", line, ": the row has ", cells.size(),
                              " cells, and the table has ", width, " columns"));
    }
    for (const std::size_t column : columns) (columns_[column] += cells[column]) += '\0';
    lines_.push_back(line);
    ends_with_total = std::ranges::any_of(cells, says_total);
    totals += ends_with_total ? 1 : 0;
  });
  if (ends_with_total && totals == 1) {
    skipped.push_back(lines_.back());
    lines_.pop_back();
  }
  require<FileError>(rows() > 0, file_.string(), ": there are no rows of data");
  if (skipped.empty()) return;
  notes.push_back(message(file_.string(), ": skipped ", skipped.size() == 1 ? "line " : "lines ",
                          join(std::span(skipped).first(std::min<std::size_t>(skipped.size(), 8))),
                          skipped.size() > 8 ? message(" and ", skipped.size() - 8, " more") : "",
                          " as titles, remarks or totals"));
}

void Table::fail(Index row, std::size_t column, const std::string& cause) const {
  throw FileError(message(file_.string(), ", line ", lines_[row], ", column '", layout_.names[column], "': ", cause));
}

char Table::decimal_mark(std::size_t column) const {
  DecimalEvidence evidence;
  Index unclear_row = 0;
  std::string_view unclear;
  for_each_cell(column, [&](Index row, std::string_view cell) {
    evidence.add(cell);
    if (unclear.empty() && (evidence.unclear_point || evidence.unclear_comma))
      std::tie(unclear_row, unclear) = std::pair(row, cell);
  });
  if (const std::optional<char> mark = evidence.verdict()) return *mark;
  if (const std::optional<char> mark = layout_.decimals.verdict()) return *mark;
  if (evidence.unclear_comma || (evidence.unclear_point && layout_.separator == ';')) {
    fail(unclear_row, column,
         quoted(unclear) + " may have a decimal mark or a thousands separator; give --decimal . or --decimal ,");
  }
  return '.';
}

std::vector<double> Table::numbers(std::size_t column, std::optional<char> decimal) const {
  const char mark = decimal ? *decimal : decimal_mark(column);
  std::vector<double> values(rows(), std::numeric_limits<double>::quiet_NaN());
  for_each_cell(column, [&](Index row, std::string_view cell) {
    if (is_gap(cell)) return;
    const std::optional<double> value = parse_number(cell, mark);
    if (!value)
      fail(row, column,
           quoted(cell) + (is_number(cell) ? " has another decimal mark than the rest" : " is not a number"));
    if (std::isinf(*value)) fail(row, column, quoted(cell) + " is infinite; leave the cell empty to make it a gap");
    values[row] = *value;
  });
  return values;
}

std::vector<double> Table::dates(std::size_t column, DateOrder order) const {
  struct Reading {
    std::vector<double> values;
    std::string_view obstacle;  // the first cell that cannot be read this way
  };
  const auto read = [&](DateOrder as) {
    Reading reading;
    for_each_cell(column, [&](Index row, std::string_view cell) {
      if (std::ssize(reading.values) < row) return;
      if (const std::optional<double> value = parse_date(cell, as)) return reading.values.push_back(*value);
      reading.obstacle = cell;
    });
    return reading;
  };
  Reading best = read(order == DateOrder::kAuto ? DateOrder::kDayFirst : order);
  if (order == DateOrder::kAuto) {
    Reading other = read(DateOrder::kMonthFirst);
    if (std::ssize(best.values) == rows() && std::ssize(other.values) == rows() && best.values != other.values) {
      fail(std::ranges::mismatch(best.values, other.values).in1 - best.values.begin(), column,
           "no date in the column shows whether the day or the month comes first; give --date-order day-first or "
           "month-first");
    }
    if (other.values.size() > best.values.size()) best = std::move(other);
  }
  if (std::ssize(best.values) < rows())
    fail(std::ssize(best.values), column, quoted(best.obstacle) + " is not a date like those before it");
  return std::move(best.values);
}

std::vector<double> Table::times_of_day(std::size_t column) const {
  std::vector<double> values(rows());
  for_each_cell(column, [&](Index row, std::string_view cell) {
    const std::optional<double> value = parse_time_of_day(cell);
    if (!value) fail(row, column, quoted(cell) + " is not a time of day");
    values[row] = *value;
  });
  return values;
}

}  // namespace fusde::cli
