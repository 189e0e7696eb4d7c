#pragma once

#include <vector>

#include "row_series.hpp"

namespace fusde {

/// Empty if the table has no time.
struct RowTimes {
  std::vector<std::size_t> columns;
  std::vector<double> values;
  bool dated = false;  ///< Whether they are seconds since 1970. If not, one number is as the table has it.
};

/// Whether `evident_times` may look at its cells.
bool may_hold_time(const Column& column);

/// From a date with its time of day, year-month-day-hour parts, or a number with a name such as "time". A column with a
/// doubtful name must also behave like a time. `claimed` columns have other roles.
RowTimes evident_times(const Table& table, const std::vector<bool>& claimed, const RowSeries& series, DateOrder order);

RowTimes row_times(const Table& table, const std::vector<std::size_t>& columns, const RowSeries& series,
                   DateOrder order);

/// If all are like 20240131, makes them seconds since 1970, so that the steps between months are right.
bool unpack_dates(std::vector<double>& numbers);

}  // namespace fusde
