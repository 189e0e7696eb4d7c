#include <fusde/gan/table/table.hpp>

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstdint>
#include <limits>
#include <utility>

#include <fusde/core/error.hpp>
#include <fusde/gan/table/numbers.hpp>
#include <fusde/gan/table/text.hpp>

#include "large_buffers.hpp"
#include "number_column.hpp"

namespace fusde {
namespace {

// A column's first cells stay text until there are enough to show what it holds.
constexpr Index kRowsBeforeParsing = 512;
constexpr Index kLongestUsualCell = 40;

// Such as -12.345, or else kInText. Up to 15 digits and their power of ten are exact, so their quotient is correctly
// rounded, in under half the time of from_chars.
double short_decimal(std::string_view cell, char mark) {
  static constexpr std::array<double, 16> kPowers{1e0, 1e1, 1e2,  1e3,  1e4,  1e5,  1e6,  1e7,
                                                  1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15};
  const bool negative = cell.starts_with('-');
  cell.remove_prefix(negative ? 1 : 0);
  if (cell.empty() || cell.size() >= kPowers.size()) return Column::kInText;
  std::int64_t digits = 0;
  std::size_t at = 0;
  const auto take_digits = [&] {
    for (; at < cell.size() && is_digit(cell[at]); ++at) digits = 10 * digits + (cell[at] - '0');
  };
  take_digits();
  const std::size_t fraction_begins = at > 0 && at < cell.size() && cell[at] == mark ? ++at : at;
  take_digits();
  if (at < cell.size()) return Column::kInText;
  return static_cast<double>(digits) / kPowers[at - fraction_begins] * (negative ? -1 : 1);
}

// The value of a cell that means the same whatever else its column holds, or else kInText.
double plain_value(const Table& table, std::string_view cell, std::optional<char> decimal) {
  double value = short_decimal(cell, decimal.value_or('\0'));
  if (value != Column::kInText) return value;
  if (table.is_gap(cell)) return std::numeric_limits<double>::quiet_NaN();
  if (!decimal && cell.find_first_of(".,") != std::string_view::npos) return Column::kInText;
  value = parse_number(cell, decimal.value_or('.')).value_or(Column::kInText);
  return std::isinf(value) ? Column::kInText : value;
}

void require_finite(const Table& table, std::size_t column, const std::vector<double>& values) {
  if (std::ssize(values) != table.rows) table.fail(0, column, "the column holds no numbers");
  if (table.columns[column].kind == CellKind::kDate && !values.empty()) table.fail(0, column, "a date is not a number");
  const auto infinite = std::ranges::find_if(values, [](double value) { return std::isinf(value); });
  if (infinite != values.end())
    table.fail(infinite - values.begin(), column, "the value is infinite; a gap must be NaN");
}

bool all_start_with_year(const Table& table, std::size_t column) {
  bool all = true;
  table.for_each_text(column, [&](Index /*row*/, std::string_view cell) {
    all = all && cell.size() >= 4 && std::ranges::all_of(cell.substr(0, 4), is_digit);
  });
  return all;
}

// A stopwatch shows 59:59 and then 1:00:00, so beside the latter the former is minutes and seconds.
bool shows_minutes_until_an_hour(const Table& table, std::size_t column, const std::vector<double>& values) {
  bool any_full = false;
  bool any_past_a_day = false;
  bool consistent = true;
  table.for_each_text(column, [&](Index row, std::string_view cell) {
    const bool full = std::ranges::count(cell, ':') > 1;
    any_full = any_full || full;
    any_past_a_day = any_past_a_day || (!full && values[row] > kDaySeconds);
    consistent = consistent && (full ? values[row] >= 3600 : values[row] < 60 * 3600);
  });
  return any_full && any_past_a_day && consistent;
}

}  // namespace

void Table::append(std::size_t column, std::string_view cell, bool as_text) {
  Column& held = columns[column];
  // A column that began empty or with whole numbers is looked at again each time it has doubled.
  if (!as_text && !held.decimal && rows >= kRowsBeforeParsing && std::has_single_bit(static_cast<std::size_t>(rows)) &&
      (!held.values.empty() || (held.kind != CellKind::kDate && kind_of_cells(column) == CellKind::kNumber))) {
    held.decimal = evident_decimal_mark(*this, column);
    held.kind = CellKind::kNumber;
    reserve_large(held.values, expected_rows);
    held.values.resize(rows, Column::kInText);
  }
  if (rows == kRowsBeforeParsing && held.values.empty())
    reserve_large(held.text, std::min(std::ssize(held.text) / rows + 1, kLongestUsualCell) * expected_rows);
  if (!held.values.empty()) {
    held.values.push_back(plain_value(*this, cell, held.decimal));
    if (held.values.back() != Column::kInText) return;
  }
  (held.text += cell) += '\0';
}

std::optional<std::size_t> Table::find(std::string_view name) const {
  std::vector<std::size_t> exact;
  std::vector<std::size_t> loose;
  for (std::size_t i = 0; i < columns.size(); ++i) {
    if (columns[i].name == trimmed(name)) exact.push_back(i);
    if (same_name(columns[i].name, name)) loose.push_back(i);
  }
  const std::vector<std::size_t>& found = exact.empty() ? loose : exact;
  require(found.size() <= 1, found.size(), " columns are named '", name, "'");
  return found.empty() ? std::nullopt : std::optional(found.front());
}

std::size_t Table::position(std::string_view name) const {
  if (const std::optional<std::size_t> found = find(name)) return *found;
  std::vector<std::string> names;
  for (const Column& column : columns) names.push_back(column.name);
  throw std::invalid_argument(message("there is no column '", name, "'; the columns are ", join(names)));
}

bool Table::has_all(const std::vector<std::string>& names) const {
  return std::ranges::all_of(names, [&](const std::string& name) { return find(name).has_value(); });
}

std::vector<std::string> Table::names_of(const std::vector<std::size_t>& chosen) const {
  std::vector<std::string> names;
  for (const std::size_t column : chosen) names.push_back(columns[column].name);
  return names;
}

std::string Table::place_of(Index row) const {
  return lines.empty() ? message("row ", row) : message("line ", lines[row]);
}

void Table::fail(Index row, std::size_t column, const std::string& cause) const {
  throw TableError(message(source, ", ", place_of(row), ", column '", columns[column].name, "': ", cause));
}

std::vector<double> Table::numbers(std::size_t column) const {
  std::vector<double> values = columns[column].values;
  if (!columns[column].text.empty()) parse_numbers(*this, column, values);
  require_finite(*this, column, values);
  return values;
}

std::string Table::convert_to_numbers(std::size_t column) {
  Column& held = columns[column];
  std::string unit;
  if (!held.text.empty()) {
    // In place where there are values: a row's mark is looked at only before the row is filled in.
    std::vector<double> fresh;
    unit = parse_numbers(*this, column, held.values.empty() ? fresh : held.values);
    if (!fresh.empty()) held.values = std::move(fresh);
    std::string().swap(held.text);
  }
  require_finite(*this, column, held.values);
  return unit;
}

std::vector<double> Table::without_gaps(std::size_t column, std::vector<double> values) const {
  const auto gap = std::ranges::find_if(values, [](double value) { return std::isnan(value); });
  if (gap != values.end()) fail(gap - values.begin(), column, "the time is missing");
  return values;
}

std::vector<double> Table::dates(std::size_t column, DateOrder order) const {
  if (columns[column].text.empty()) return without_gaps(column, columns[column].values);
  struct Attempt {
    std::vector<double> values;
    std::string_view obstacle;  // the first cell that cannot be read this way
  };
  const auto read = [&](DateOrder as) {
    Attempt attempt;
    reserve_large(attempt.values, rows);
    for_each_cell(column, [&](Index row, std::string_view cell) {
      if (std::ssize(attempt.values) < row) return;
      if (const std::optional<double> value = parse_date(cell, as)) return attempt.values.push_back(*value);
      attempt.obstacle = cell;
    });
    return attempt;
  };
  Attempt best = read(order == DateOrder::kAuto ? DateOrder::kDayFirst : order);
  if (order == DateOrder::kAuto && !all_start_with_year(*this, column)) {
    Attempt other = read(DateOrder::kMonthFirst);
    if (std::ssize(best.values) == rows && std::ssize(other.values) == rows && best.values != other.values) {
      fail(std::ranges::mismatch(best.values, other.values).in1 - best.values.begin(), column,
           "no date in the column shows whether the day or the month comes first; give --date-order day-first or "
           "month-first");
    }
    if (other.values.size() > best.values.size()) best = std::move(other);
  }
  if (std::ssize(best.values) < rows)
    fail(std::ssize(best.values), column, quoted_cell(best.obstacle) + " is not a date like those before it");
  return std::move(best.values);
}

std::vector<double> Table::times_of_day(std::size_t column) const {
  if (columns[column].text.empty()) return without_gaps(column, columns[column].values);
  std::vector<double> values(rows);
  for_each_cell(column, [&](Index row, std::string_view cell) {
    const std::optional<double> value = parse_clock(cell);
    if (!value) fail(row, column, quoted_cell(cell) + " is not a time of day or an elapsed time");
    values[row] = *value;
  });
  if (shows_minutes_until_an_hour(*this, column, values)) {
    for_each_text(
        column, [&](Index row, std::string_view cell) { values[row] /= std::ranges::count(cell, ':') == 1 ? 60 : 1; });
  }
  return values;
}

}  // namespace fusde
