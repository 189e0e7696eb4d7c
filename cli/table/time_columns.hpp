#pragma once

#include <vector>

#include "table/table.hpp"

namespace fusde::cli {

/// The columns that evidently hold the time: a date with its time of day, year-month-day-hour parts, or a number with
/// a name such as "time". Empty if there are none.
std::vector<std::size_t> evident_time_columns(const Layout& layout);

/// Each row's time. Dates, and times made of several columns, are seconds since 1970; one number is as the file has it.
std::vector<double> row_times(const Table& table, const std::vector<std::size_t>& columns, DateOrder order,
                              std::optional<char> decimal);

}  // namespace fusde::cli
