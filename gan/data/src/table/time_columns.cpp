#include "time_columns.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <set>

#include <fusde/core/error.hpp>
#include <fusde/gan/table/text.hpp>

#include "../steps.hpp"

namespace fusde {
namespace {

constexpr std::array<std::string_view, 6> kSureTimeNames{"timestamp", "datetime", "date", "time", "epoch", "unix_time"};
// These also name temperatures, durations and the like.
constexpr std::array<std::string_view, 17> kWeakTimeNames{
    "t",    "ts",   "ds",    "step", "timestep", "time_step", "time_idx", "period", "day",
    "days", "week", "month", "hour", "year",     "seconds",   "elapsed",  "when"};

// A log has a few late rows, while a measurement turns back about half of the time.
constexpr double kMostStepsBack = 0.05;
// Shuffled times may still have a few rows missing.
constexpr double kMostOddSteps = 0.1;

bool has_time_name(const Column& column) {
  const auto matches = [&](std::string_view name) { return same_name(column.name, name); };
  return std::ranges::any_of(kSureTimeNames, matches) || std::ranges::any_of(kWeakTimeNames, matches);
}

// Numbers such as 200101 are taken for dates only where a date is to be expected.
bool may_hold_packed_dates(const Table& table, std::size_t column) {
  const std::string name = lowercase(table.columns[column].name);
  return column == 0 || std::ranges::any_of(std::array{"date", "time", "month", "period", "yymm"},
                                            [&](const char* word) { return name.find(word) != std::string::npos; });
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

// A step of more than half a day is a step across midnight, if that leaves the rows in order.
void unwrap_midnights(std::vector<double>& clock, const RowSeries& series) {
  const bool is_elapsed = std::ranges::max(clock) > kDaySeconds;
  if (is_elapsed || Directions(clock, series).one_way(0)) return;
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
    for (std::size_t column = 0; column < claimed_.size(); ++column) {
      if (!holds_packed_dates(column)) continue;
      if (std::optional<RowTimes> times = read_if_time(with_clock(column))) return std::move(*times);
    }
    for (const std::string_view name : kSureTimeNames) {
      if (const std::optional<std::size_t> column = named(CellKind::kNumber, name)) return read({*column});
    }
    for (const std::size_t column : by_name(CellKind::kNumber, false)) {
      if (!numbers_rows(column) && behaves_as_time(table_.numbers(column), series_)) return read({column});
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

  // Empty if a cell is not one. That is no error, since the column may have no role.
  std::vector<double> numbers_if_all(std::size_t column) const try {
    return table_.numbers(column);
  } catch (const TableError&) {
    return {};
  }

  // Row names that are whole numbers, other than years or seconds since 1970, only record an order that the rows once
  // had.
  bool numbers_rows(std::size_t column) const {
    if (!table_.is_unnamed(column)) return false;
    const std::vector<double> names = numbers_if_all(column);
    const auto is_time = [](double name) { return is_year(name) || name >= 1e8; };
    return names.empty() || (std::ranges::all_of(names, [](double name) { return name == std::floor(name); }) &&
                             !std::ranges::all_of(names, is_time));
  }

  bool holds_packed_dates(std::size_t column) const {
    if (!is_free(column, CellKind::kNumber) || !may_hold_packed_dates(table_, column)) return false;
    const std::vector<double> numbers = numbers_if_all(column);
    return numbers.size() >= 4 &&
           std::ranges::all_of(numbers, [](double number) { return packed_date(number).has_value(); });
  }

  // Under a part's full name, a bad cell is refused by its line.
  std::optional<std::size_t> part(Part wanted) const {
    for (std::size_t i = 0; i < claimed_.size(); ++i) {
      if (!is_free(i, CellKind::kNumber) || part_named_by(table_.columns[i]) != wanted) continue;
      if (same_name(table_.columns[i].name, full_name_of(wanted)) || could_be_part(numbers_if_all(i), wanted)) return i;
    }
    return std::nullopt;
  }

  // From `first` on, for as long as the table has them.
  void add_parts(Columns& columns, Part first) const {
    for (std::size_t next = first; next <= kSecond; ++next) {
      const std::optional<std::size_t> column = part(static_cast<Part>(next));
      if (!column) break;
      columns.push_back(*column);
    }
  }

  // Durations, in a frame or past a day, are the time of day only if their name says so.
  bool is_time_of_day(std::size_t clock) const {
    bool within_day = table_.columns[clock].values.empty();
    if (has_time_name(table_.columns[clock])) return true;
    table_.for_each_text(clock, [&](Index /*row*/, std::string_view cell) {
      within_day = within_day && (parse_time_of_day(cell) || !parse_clock(cell));
    });
    return within_day;
  }

  // An hour's number belongs to the date only if rows share dates. Otherwise it is a copy, or a measurement.
  Columns with_clock(std::size_t date) const {
    for (const std::size_t clock : by_name(CellKind::kTimeOfDay, true)) {
      if (is_time_of_day(clock)) return {date, clock};
    }
    Columns columns{date};
    add_parts(columns, kHour);
    if (const std::optional<std::size_t> time = named(CellKind::kNumber, "time");
        columns.size() == 1 && time && time != date)
      columns.push_back(*time);
    return columns.size() > 1 && could_be_part(numbers_if_all(columns[1]), kHour) && rows_share_days(date)
               ? columns
               : Columns{date};
  }

  bool rows_share_days(std::size_t date) const try {
    const std::vector<double> days =
        is_free(date, CellKind::kDate) ? read({date}).values : dates_before_clock(table_.numbers(date));
    if (days.empty() || std::ranges::any_of(days, [](double time) { return std::fmod(time, kDaySeconds) != 0; }))
      return false;
    std::set<std::pair<Index, double>> distinct;
    for (Index row = 0; row < table_.rows; ++row) distinct.emplace(series_.of_row[row], days[row]);
    return 3 * std::ssize(distinct) <= 2 * table_.rows;
  } catch (const TableError&) {
    return false;
  }

  Columns calendar_parts() const {
    Columns parts;
    add_parts(parts, kYear);
    if (const std::optional<std::size_t> day = part(kDayOfYear); day && (parts.size() == 1 || parts.size() == 2)) {
      parts = {parts.front(), *day};
      add_parts(parts, kHour);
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

bool may_hold_time(const Table& table, std::size_t column) {
  const Column& outline = table.columns[column];
  if (outline.kind != CellKind::kNumber) return outline.kind != CellKind::kText;
  return outline.is_index || has_time_name(outline) || part_named_by(outline) != kNoPart ||
         may_hold_packed_dates(table, column);
}

bool behaves_as_time(const std::vector<double>& values, const RowSeries& series) {
  return Directions(values, series).one_way(kMostStepsBack) || is_shuffled_grid(values, series);
}

bool names_row_times(const Column& column) {
  return (column.is_index && column.kind == CellKind::kDate) ||
         (column.kind != CellKind::kText &&
          std::ranges::any_of(kSureTimeNames, [&](std::string_view name) { return same_name(column.name, name); }));
}

RowTimes evident_times(const Table& table, const std::vector<bool>& claimed, const RowSeries& series, DateOrder order) {
  return TimeFinder(table, claimed, series, order).find();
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
  const auto is_whole_date = [&](std::size_t column) { return !dates_before_clock(table.numbers(column)).empty(); };
  std::array<std::vector<double>, 3> calendar;
  std::vector<double> days_of_year;
  std::size_t next_part = kYear;
  for (const std::size_t column : columns) {
    const bool first = column == columns.front();
    if (table.columns[column].kind == CellKind::kNumber && !(first && (numeric == 1 || is_whole_date(column)))) {
      // Parts go by their names, or else follow the one before.
      const Part named = part_named_by(table.columns[column]);
      const std::size_t part = named != kNoPart ? named : next_part;
      require(part <= kSecond || named == kDayOfYear,
              "--time takes at most a year, month, day, hour, minute and second");
      if (part == kDayOfYear) {
        days_of_year = whole_column(table, column);
      } else if (part < kHour) {
        calendar.at(part) = whole_column(table, column);
      } else if (part == kHour) {
        add(hour_seconds(whole_column(table, column), !first), 1);
      } else {
        add(whole_column(table, column), part == kMinute ? 60 : 1);
      }
      next_part = part == kDayOfYear ? kHour : part + 1;
    } else if (table.columns[column].kind == CellKind::kTimeOfDay ||
               (!first && table.columns[column].kind != CellKind::kDate)) {
      add(table.times_of_day(column), 1);
    } else {
      const bool is_number = table.columns[column].kind == CellKind::kNumber;
      const std::vector<double> values = is_number ? whole_column(table, column) : table.dates(column, order);
      std::vector<double> dates;
      if (is_number) dates = columns.size() > 1 ? dates_before_clock(values) : unpacked_dates(values);
      result.dated = !is_number || !dates.empty();
      add(dates.empty() ? values : dates, 1);
      next_part = kHour;
    }
  }
  if (columns.size() == 1 && table.columns[columns.front()].kind == CellKind::kTimeOfDay)
    unwrap_midnights(times, series);
  if (days_of_year.empty() && std::ranges::all_of(calendar, &std::vector<double>::empty)) return result;
  result.dated = true;
  for (Index row = 0; row < table.rows; ++row) {
    const auto part = [&](std::size_t index, double absent) {
      return calendar.at(index).empty() ? absent : calendar.at(index)[row];
    };
    const std::optional<double> date = days_of_year.empty()
                                           ? calendar_seconds(part(kYear, 2000), part(kMonth, 1), part(kDay, 1))
                                           : ordinal_seconds(part(kYear, 2000), days_of_year[row]);
    if (!date) table.fail(row, columns.front(), "the year, month and day do not make a date");
    times[row] += *date;
  }
  return result;
}

}  // namespace fusde
