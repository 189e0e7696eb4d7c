#pragma once

#include <array>
#include <optional>
#include <string>
#include <string_view>

#include <fusde/gan/table_options.hpp>

namespace fusde {

inline constexpr double kDaySeconds = 86400;

/// Seconds since 1970, if the date exists.
std::optional<double> calendar_seconds(double year, double month, double day);

/// Of those that a table of measurements is likely to have.
inline bool is_year(double number) { return number >= 1700 && number <= 2200 && calendar_seconds(number, 1, 1); }

/// Seconds since 1970 at a day of the year, from 1.
std::optional<double> ordinal_seconds(double year, double day);

/// A number such as 183000, as seconds after midnight.
std::optional<double> packed_clock(double number);

/// A number such as 20240131, 202401, 2024031 or 202401311830, as seconds since 1970.
std::optional<double> packed_date(double number);

/// ISO 8601 in UTC, without the time of day if that is midnight. The year must be from 1 to 9999.
std::string date_text(double seconds);

/// A date, with or without a time of day and a UTC offset, as seconds since 1970.
std::optional<double> parse_date(std::string_view cell, DateOrder order);

/// A time of day such as 18:00, 18.00.00 or 6:00:00.25 PM, in seconds.
std::optional<double> parse_time_of_day(std::string_view cell);

/// The same, or an elapsed time such as 47:59, 2 days 03:00:00 or PT1H30M.
std::optional<double> parse_clock(std::string_view cell);

inline bool is_date(std::string_view cell) {
  return parse_date(cell, DateOrder::kDayFirst) || parse_date(cell, DateOrder::kMonthFirst);
}

}  // namespace fusde
