#include "table/time_columns.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include <fusde/core/error.hpp>

#include "text.hpp"

namespace fusde::cli {
namespace {

constexpr std::array<std::string_view, 6> kParts{"year", "month", "day", "hour", "minute", "second"};
constexpr std::array<std::string_view, 14> kTimeNames{"timestamp", "datetime", "date", "time", "epoch",
                                                      "unix_time", "t",        "ts",   "step", "day",
                                                      "week",      "month",    "hour", "year"};

std::vector<double> whole_column(const Table& table, std::size_t column, std::optional<char> decimal) {
  std::vector<double> values = table.numbers(column, decimal);
  const auto gap = std::ranges::find_if(values, [](double value) { return std::isnan(value); });
  if (gap != values.end()) table.fail(gap - values.begin(), column, "the time is missing");
  return values;
}

// 20240131 and the like become dates, so that the steps between months are right.
std::vector<double> read_number_as_time(const Table& table, std::size_t column, std::optional<char> decimal) {
  std::vector<double> values = whole_column(table, column, decimal);
  std::vector<double> dates;
  for (const double value : values) {
    const std::optional<double> date =
        calendar_seconds(std::floor(value / 1e4), std::fmod(std::floor(value / 100), 100), std::fmod(value, 100));
    if (!date || value < 1e7 || value > 3e7) return values;
    dates.push_back(*date);
  }
  return dates;
}

}  // namespace

std::vector<std::size_t> evident_time_columns(const Layout& layout) {
  const auto first_of = [&](CellKind kind, std::string_view name) -> std::optional<std::size_t> {
    for (std::size_t i = 0; i < layout.names.size(); ++i) {
      // A capital T is a temperature more often than a time.
      if (layout.kinds[i] == kind && (name.empty() || (lowercase(layout.names[i]) == name && layout.names[i] != "T")))
        return i;
    }
    return std::nullopt;
  };
  std::vector<std::size_t> columns;
  const auto add = [&](std::optional<std::size_t> column) {
    if (column) columns.push_back(*column);
    return column.has_value();
  };
  for (const std::string_view name : kTimeNames) {
    if (add(first_of(CellKind::kDate, name))) break;
  }
  if (!columns.empty() || add(first_of(CellKind::kDate, "")) || add(first_of(CellKind::kNumber, "date"))) {
    add(first_of(CellKind::kTimeOfDay, ""));
    return columns;
  }
  for (const std::string_view part : kParts) {
    if (!add(first_of(CellKind::kNumber, part))) break;
  }
  if (columns.size() >= 2) return columns;
  columns.clear();
  for (const std::string_view name : kTimeNames) {
    if (add(first_of(CellKind::kNumber, name))) return columns;
  }
  add(first_of(CellKind::kTimeOfDay, ""));
  return columns;
}

std::vector<double> row_times(const Table& table, const std::vector<std::size_t>& columns, DateOrder order,
                              std::optional<char> decimal) {
  const Layout& layout = table.layout();
  std::vector<double> times(table.rows());
  const auto add = [&](const std::vector<double>& values, double unit) {
    for (Index row = 0; row < table.rows(); ++row) times[row] += unit * values[row];
  };
  const auto numeric =
      std::ranges::count_if(columns, [&](std::size_t column) { return layout.kinds[column] == CellKind::kNumber; });
  std::array<std::vector<double>, 3> calendar;
  std::size_t next_part = 0;
  for (const std::size_t column : columns) {
    const bool first = column == columns.front();
    if (layout.kinds[column] == CellKind::kNumber && !(first && numeric == 1)) {
      // Parts go by their names, or else follow the one before.
      const auto* named = std::ranges::find(kParts, lowercase(layout.names[column]));
      const std::size_t part = named != kParts.end() ? named - kParts.begin() : next_part;
      require(part < kParts.size(), "--time takes at most a year, month, day, hour, minute and second");
      if (part < 3) {
        calendar.at(part) = whole_column(table, column, decimal);
      } else {
        add(whole_column(table, column, decimal), std::pow(60, 5 - part));
      }
      next_part = part + 1;
    } else if (layout.kinds[column] == CellKind::kTimeOfDay || (!first && layout.kinds[column] != CellKind::kDate)) {
      add(table.times_of_day(column), 1);
    } else {
      add(layout.kinds[column] == CellKind::kNumber ? read_number_as_time(table, column, decimal)
                                                    : table.dates(column, order),
          1);
      next_part = 3;
    }
  }
  if (std::ranges::all_of(calendar, &std::vector<double>::empty)) return times;
  for (Index row = 0; row < table.rows(); ++row) {
    const auto part = [&](std::size_t index, double absent) {
      return calendar.at(index).empty() ? absent : calendar.at(index)[row];
    };
    const std::optional<double> date = calendar_seconds(part(0, 2000), part(1, 1), part(2, 1));
    if (!date) table.fail(row, columns.front(), "the year, month and day do not make a date");
    times[row] += *date;
  }
  return times;
}

}  // namespace fusde::cli
