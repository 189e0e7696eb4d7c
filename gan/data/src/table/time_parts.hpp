// Times that are written as numbers, whole or a part to a column.
#pragma once

#include <string_view>
#include <vector>

#include <fusde/gan/table/table.hpp>

namespace fusde {

enum Part : std::size_t { kYear, kMonth, kDay, kHour, kMinute, kSecond, kDayOfYear, kNoPart };

Part part_named_by(const Column& column);
std::string_view full_name_of(Part part);

/// A name is not enough: HR is also a heart rate, and Mn a metal.
bool could_be_part(const std::vector<double>& numbers, Part part);

/// If all are like 20240131, as seconds since 1970, so that the steps between months are right. Otherwise empty.
std::vector<double> unpacked_dates(const std::vector<double>& numbers);

/// The same for a column that is only part of the time, which may also be a spreadsheet's count of days.
std::vector<double> dates_before_clock(std::vector<double> numbers);

/// Beside a date, hours may also be written as 1830 or 183000.
std::vector<double> hour_seconds(std::vector<double> hours, bool beside_date);

}  // namespace fusde
