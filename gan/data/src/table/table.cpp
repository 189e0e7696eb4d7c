#include <fusde/gan/table/table.hpp>

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <tuple>
#include <utility>

#include <fusde/core/error.hpp>
#include <fusde/gan/table/numbers.hpp>
#include <fusde/gan/table/text.hpp>

namespace fusde {
namespace {

// Enough that a few bad cells cannot outvote the rest, so they are refused by line instead of hiding their column.
constexpr Index kVotingCells = 400;

char decimal_mark(const Table& table, std::size_t column) {
  DecimalEvidence evidence;
  Index unclear_row = 0;
  std::string_view unclear;
  table.for_each_cell(column, [&](Index row, std::string_view cell) {
    evidence.add(cell);
    if (unclear.empty() && (evidence.unclear_point || evidence.unclear_comma))
      std::tie(unclear_row, unclear) = std::pair(row, cell);
  });
  if (const std::optional<char> mark = evidence.verdict()) return *mark;
  if (table.decimals.usual) return *table.decimals.usual;
  if (evidence.unclear_comma || (evidence.unclear_point && table.decimals.points_may_group)) {
    table.fail(unclear_row, column,
               quoted_cell(unclear) + " may have a decimal mark or a thousands separator; " +
                   (table.lines.empty() ? "convert the column to numbers" : "give --decimal . or --decimal ,"));
  }
  return '.';
}

}  // namespace

CellKind kind_of(std::string_view cell) {
  if (is_gap(cell)) return CellKind::kGap;
  if (is_number(cell) || parse_flag(cell)) return CellKind::kNumber;
  if (is_date(cell)) return CellKind::kDate;
  return parse_time_of_day(cell) ? CellKind::kTimeOfDay : CellKind::kText;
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

void Table::classify() {
  for (Column& column : columns) {
    if (column.text.empty()) continue;
    std::array<Index, 5> votes{};
    Index voters = 0;
    for (std::size_t at = 0; at < column.text.size() && voters < kVotingCells;) {
      const std::string_view cell(column.text.data() + at);
      at += cell.size() + 1;
      if (is_gap(cell)) continue;
      ++votes.at(static_cast<std::size_t>(kind_of(cell)));
      ++voters;
    }
    column.kind = static_cast<CellKind>(std::ranges::max_element(votes) - votes.begin());
  }
}

void Table::fail(Index row, std::size_t column, const std::string& cause) const {
  throw TableError(message(source, lines.empty() ? ", row " : ", line ", lines.empty() ? row : lines[row], ", column '",
                           columns[column].name, "': ", cause));
}

std::vector<double> Table::numbers(std::size_t column) const {
  if (const Column& typed = columns[column]; !typed.values.empty()) {
    if (typed.kind == CellKind::kDate) fail(0, column, "a date is not a number");
    const auto infinite = std::ranges::find_if(typed.values, [](double value) { return std::isinf(value); });
    if (infinite != typed.values.end())
      fail(infinite - typed.values.begin(), column, "the value is infinite; a gap must be NaN");
    return typed.values;
  }
  const char mark = decimals.given ? *decimals.given : decimal_mark(*this, column);
  std::vector<double> values(rows, std::numeric_limits<double>::quiet_NaN());
  for_each_cell(column, [&](Index row, std::string_view cell) {
    if (is_gap(cell)) return;
    std::optional<double> value = parse_number(cell, mark);
    if (!value) value = parse_flag(cell);
    if (!value)
      fail(row, column,
           quoted_cell(cell) + (is_number(cell) ? " has another decimal mark than the rest" : " is not a number"));
    if (std::isinf(*value))
      fail(row, column, quoted_cell(cell) + " is infinite; leave the cell empty to make it a gap");
    values[row] = *value;
  });
  return values;
}

std::vector<double> Table::without_gaps(std::size_t column, std::vector<double> values) const {
  const auto gap = std::ranges::find_if(values, [](double value) { return std::isnan(value); });
  if (gap != values.end()) fail(gap - values.begin(), column, "the time is missing");
  return values;
}

std::vector<double> Table::dates(std::size_t column, DateOrder order) const {
  if (!columns[column].values.empty()) return without_gaps(column, columns[column].values);
  struct Attempt {
    std::vector<double> values;
    std::string_view obstacle;  // the first cell that cannot be read this way
  };
  const auto read = [&](DateOrder as) {
    Attempt attempt;
    for_each_cell(column, [&](Index row, std::string_view cell) {
      if (std::ssize(attempt.values) < row) return;
      if (const std::optional<double> value = parse_date(cell, as)) return attempt.values.push_back(*value);
      attempt.obstacle = cell;
    });
    return attempt;
  };
  Attempt best = read(order == DateOrder::kAuto ? DateOrder::kDayFirst : order);
  if (order == DateOrder::kAuto) {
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
  if (!columns[column].values.empty()) return without_gaps(column, columns[column].values);
  std::vector<double> values(rows);
  for_each_cell(column, [&](Index row, std::string_view cell) {
    const std::optional<double> value = parse_time_of_day(cell);
    if (!value) fail(row, column, quoted_cell(cell) + " is not a time of day");
    values[row] = *value;
  });
  return values;
}

}  // namespace fusde
