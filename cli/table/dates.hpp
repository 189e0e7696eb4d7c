#pragma once

#include <array>
#include <optional>
#include <string_view>

#include <fusde/gan/table_options.hpp>

namespace fusde::cli {

/// Seconds since 1970, if the date exists.
std::optional<double> calendar_seconds(double year, double month, double day);

/// A date, with or without a time of day and a UTC offset, as seconds since 1970.
std::optional<double> parse_date(std::string_view cell, DateOrder order);

/// A time of day such as 18:00, 18.00.00 or 6:00:00.25 PM, in seconds.
std::optional<double> parse_time_of_day(std::string_view cell);

inline bool is_date(std::string_view cell) {
  return parse_date(cell, DateOrder::kDayFirst) || parse_date(cell, DateOrder::kMonthFirst);
}

}  // namespace fusde::cli
