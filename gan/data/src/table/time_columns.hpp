#pragma once

#include <vector>

#include "row_series.hpp"
#include "time_parts.hpp"

namespace fusde {

/// Empty if the table has no time.
struct RowTimes {
  std::vector<std::size_t> columns;
  std::vector<double> values;
  bool dated = false;  ///< Whether they are seconds since 1970. If not, one number is as the table has it.
};

/// Whether `evident_times` may look at its cells.
bool may_hold_time(const Table& table, std::size_t column);

/// Whether they run one way in each series, or are evenly spaced once sorted.
bool behaves_as_time(const std::vector<double>& values, const RowSeries& series);

/// Whether its name or kind alone says that it holds the times of the rows.
bool names_row_times(const Column& column);

/// From a date with its time of day, year-month-day-hour parts, or a number with a name such as "time". A column with a
/// doubtful name must also behave like a time. `claimed` columns have other roles.
RowTimes evident_times(const Table& table, const std::vector<bool>& claimed, const RowSeries& series, DateOrder order);

RowTimes row_times(const Table& table, const std::vector<std::size_t>& columns, const RowSeries& series,
                   DateOrder order);

}  // namespace fusde
