#include "time_columns.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include <fusde/core/error.hpp>
#include <fusde/gan/table/text.hpp>

#include "../steps.hpp"

namespace fusde {
namespace {

constexpr std::array<std::string_view, 6> kParts{"year", "month", "day", "hour", "minute", "second"};
constexpr std::array<std::string_view, 6> kSureTimeNames{"timestamp", "datetime", "date", "time", "epoch", "unix_time"};
// These also name temperatures, durations and the like.
constexpr std::array<std::string_view, 16> kWeakTimeNames{
    "t",   "ts",   "ds",   "step",  "timestep", "time_step", "time_idx", "period",
    "day", "days", "week", "month", "hour",     "year",      "seconds",  "elapsed"};

// A log has a few late rows, while a measurement turns back about half of the time.
constexpr double kMostStepsBack = 0.05;
// Shuffled times may still have a few rows missing.
constexpr double kMostOddSteps = 0.1;

bool has_time_name(const Column& column) {
  const auto matches = [&](std::string_view name) { return same_name(column.name, name); };
  return std::ranges::any_of(kSureTimeNames, matches) || std::ranges::any_of(kWeakTimeNames, matches);
}

struct Directions {
  double up = 0;
  double down = 0;

  Directions(const std::vector<double>& values, const RowSeries& series) {
    series.for_each_step([&](Index before, Index row) {
      up += values[row] > values[before] ? 1 : 0;
      down += values[row] < values[before] ? 1 : 0;
    });
  }
  bool one_way(double most_back) const { return up + down > 0 && std::min(up, down) <= most_back * (up + down); }
};

// Once sorted, each series has even steps, and as many rows at one time as at the next.
bool is_shuffled_grid(const std::vector<double>& values, const RowSeries& series) {
  std::vector<std::pair<Index, double>> sorted;
  for (Index row = 0; row < std::ssize(values); ++row) {
    if (!std::isnan(values[row])) sorted.emplace_back(series.of_row[row], values[row]);
  }
  std::ranges::sort(sorted);
  std::vector<double> steps;
  Index first_run = 0;
  for (auto run = sorted.begin(); run != sorted.end();) {
    const auto end = std::upper_bound(run, sorted.end(), *run);
    if (first_run == 0) first_run = end - run;
    if (end - run != first_run) return false;
    if (end != sorted.end() && end->first == run->first) steps.push_back(end->second - run->second);
    run = end;
  }
  if (steps.size() < 2) return false;
  const double usual = median_step(steps);
  const auto odd =
      std::ranges::count_if(steps, [&](double step) { return std::abs(step / usual - 1) > kStepTolerance; });
  return static_cast<double>(odd) <= kMostOddSteps * static_cast<double>(steps.size());
}

bool behaves_as_time(const std::vector<double>& values, const RowSeries& series) {
  return Directions(values, series).one_way(kMostStepsBack) || is_shuffled_grid(values, series);
}

// A step of more than half a day is a step across midnight, if that leaves the rows in order.
void unwrap_midnights(std::vector<double>& clock, const RowSeries& series) {
  if (Directions(clock, series).one_way(0)) return;
  std::vector<double> unwrapped = clock;
  series.for_each_step([&](Index before, Index row) {
    unwrapped[row] += kDaySeconds * std::round((unwrapped[before] - clock[row]) / kDaySeconds);
  });
  if (Directions(unwrapped, series).one_way(kMostStepsBack)) clock = std::move(unwrapped);
}

std::vector<double> whole_column(const Table& table, std::size_t column) {
  return table.without_gaps(column, table.numbers(column));
}

// Tries the columns that may hold the time, from the surest to the least sure.
class TimeFinder {
 public:
  TimeFinder(const Table& table, const std::vector<bool>& claimed, const RowSeries& series, DateOrder order)
      : table_(table), claimed_(claimed), series_(series), order_(order) {}

  RowTimes find() const {
    const Columns dates = by_name(CellKind::kDate, true);
    if (!dates.empty() && has_time_name(table_.columns[dates.front()])) return read(with_clock(dates.front()));
    for (const std::size_t date : dates) {
      if (std::optional<RowTimes> times = read_if_time(with_clock(date))) return std::move(*times);
    }
    if (const std::optional<std::size_t> date = named(CellKind::kNumber, "date")) return read(with_clock(*date));
    if (const Columns parts = calendar_parts(); parts.size() >= 2) return read(parts);
    for (const std::string_view name : kSureTimeNames) {
      if (const std::optional<std::size_t> column = named(CellKind::kNumber, name)) return read({*column});
    }
    for (const std::size_t column : by_name(CellKind::kNumber, false)) {
      if (behaves_as_time(table_.numbers(column), series_)) return read({column});
    }
    if (!dates.empty()) return read(with_clock(dates.front()));
    for (const std::size_t clock : by_name(CellKind::kTimeOfDay, true)) {
      if (has_time_name(table_.columns[clock])) return read({clock});
      if (std::optional<RowTimes> times = read_if_time({clock})) return std::move(*times);
    }
    return {};
  }

 private:
  using Columns = std::vector<std::size_t>;

  bool is_free(std::size_t column, CellKind kind) const {
    return !claimed_[column] && table_.columns[column].kind == kind;
  }

  std::optional<std::size_t> named(CellKind kind, std::string_view name) const {
    for (std::size_t i = 0; i < claimed_.size(); ++i) {
      if (is_free(i, kind) && same_name(table_.columns[i].name, name)) return i;
    }
    return std::nullopt;
  }

  // Those with a time's name, then a frame's index, and with `any_name` the others too.
  Columns by_name(CellKind kind, bool any_name) const {
    Columns found;
    const auto add_where = [&](const auto& matches) {
      for (std::size_t i = 0; i < claimed_.size(); ++i) {
        if (is_free(i, kind) && matches(table_.columns[i]) && std::ranges::count(found, i) == 0) found.push_back(i);
      }
    };
    for (const auto names : {std::span<const std::string_view>(kSureTimeNames), {kWeakTimeNames}}) {
      for (const std::string_view name : names)
        add_where([&](const Column& column) { return same_name(column.name, name); });
    }
    add_where([&](const Column& column) { return any_name || column.is_index; });
    return found;
  }

  // A frame's column of durations is the time of day only if its name says so.
  Columns with_clock(std::size_t date) const {
    for (const std::size_t clock : by_name(CellKind::kTimeOfDay, true)) {
      if (table_.columns[clock].values.empty() || has_time_name(table_.columns[clock])) return {date, clock};
    }
    return {date};
  }

  Columns calendar_parts() const {
    Columns parts;
    for (const std::string_view part : kParts) {
      const std::optional<std::size_t> column = named(CellKind::kNumber, part);
      if (!column) break;
      parts.push_back(*column);
    }
    return parts;
  }

  RowTimes read(const Columns& columns) const { return row_times(table_, columns, series_, order_); }

  std::optional<RowTimes> read_if_time(const Columns& columns) const try {
    RowTimes times = read(columns);
    if (!behaves_as_time(times.values, series_)) return std::nullopt;
    return times;
  } catch (const TableError&) {
    return std::nullopt;  // such as a date of discharge, which not every row has
  }

  const Table& table_;
  const std::vector<bool>& claimed_;
  const RowSeries& series_;
  DateOrder order_;
};

}  // namespace

bool may_hold_time(const Column& column) {
  if (column.kind != CellKind::kNumber) return column.kind != CellKind::kText;
  return column.is_index || has_time_name(column) ||
         std::ranges::any_of(kParts, [&](std::string_view part) { return same_name(column.name, part); });
}

RowTimes evident_times(const Table& table, const std::vector<bool>& claimed, const RowSeries& series, DateOrder order) {
  return TimeFinder(table, claimed, series, order).find();
}

bool unpack_dates(std::vector<double>& numbers) {
  if (!std::ranges::all_of(numbers, [](double number) { return packed_date(number).has_value(); })) return false;
  for (double& number : numbers) number = packed_date(number).value_or(number);
  return true;
}

RowTimes row_times(const Table& table, const std::vector<std::size_t>& columns, const RowSeries& series,
                   DateOrder order) {
  RowTimes result{columns, std::vector<double>(table.rows)};
  std::vector<double>& times = result.values;
  const auto add = [&](const std::vector<double>& values, double unit) {
    for (Index row = 0; row < table.rows; ++row) times[row] += unit * values[row];
  };
  const auto numeric = std::ranges::count_if(
      columns, [&](std::size_t column) { return table.columns[column].kind == CellKind::kNumber; });
  std::array<std::vector<double>, 3> calendar;
  std::size_t next_part = 0;
  for (const std::size_t column : columns) {
    const bool first = column == columns.front();
    if (table.columns[column].kind == CellKind::kNumber && !(first && numeric == 1)) {
      // Parts go by their names, or else follow the one before.
      const auto* named = std::ranges::find(kParts, lowercase(trimmed(table.columns[column].name)));
      const std::size_t part = named != kParts.end() ? named - kParts.begin() : next_part;
      require(part < kParts.size(), "--time takes at most a year, month, day, hour, minute and second");
      if (part < 3) {
        calendar.at(part) = whole_column(table, column);
      } else {
        add(whole_column(table, column), std::pow(60, 5 - part));
      }
      next_part = part + 1;
    } else if (table.columns[column].kind == CellKind::kTimeOfDay ||
               (!first && table.columns[column].kind != CellKind::kDate)) {
      add(table.times_of_day(column), 1);
    } else {
      const bool is_number = table.columns[column].kind == CellKind::kNumber;
      std::vector<double> values = is_number ? whole_column(table, column) : table.dates(column, order);
      result.dated = !is_number || unpack_dates(values);
      add(values, 1);
      next_part = 3;
    }
  }
  if (columns.size() == 1 && table.columns[columns.front()].kind == CellKind::kTimeOfDay)
    unwrap_midnights(times, series);
  if (std::ranges::all_of(calendar, &std::vector<double>::empty)) return result;
  result.dated = true;
  for (Index row = 0; row < table.rows; ++row) {
    const auto part = [&](std::size_t index, double absent) {
      return calendar.at(index).empty() ? absent : calendar.at(index)[row];
    };
    const std::optional<double> date = calendar_seconds(part(0, 2000), part(1, 1), part(2, 1));
    if (!date) table.fail(row, columns.front(), "the year, month and day do not make a date");
    times[row] += *date;
  }
  return result;
}

}  // namespace fusde
