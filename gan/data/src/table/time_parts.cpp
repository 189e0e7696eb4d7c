#include "time_parts.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

#include <fusde/gan/table/text.hpp>

namespace fusde {
namespace {

// The first for each part is its full name.
constexpr std::array<std::pair<std::string_view, Part>, 23> kPartNames{{{"year", kYear},
                                                                        {"yr", kYear},
                                                                        {"yyyy", kYear},
                                                                        {"month", kMonth},
                                                                        {"mo", kMonth},
                                                                        {"mon", kMonth},
                                                                        {"day", kDay},
                                                                        {"dy", kDay},
                                                                        {"hour", kHour},
                                                                        {"hr", kHour},
                                                                        {"hh", kHour},
                                                                        {"hhmm", kHour},
                                                                        {"he", kHour},
                                                                        {"hourending", kHour},
                                                                        {"hourbeginning", kHour},
                                                                        {"hourofday", kHour},
                                                                        {"minute", kMinute},
                                                                        {"mn", kMinute},
                                                                        {"second", kSecond},
                                                                        {"doy", kDayOfYear},
                                                                        {"dayofyear", kDayOfYear},
                                                                        {"yday", kDayOfYear},
                                                                        {"julianday", kDayOfYear}}};

// What makes numbers such as 1830 or 183000 the latter, if they are all clocks.
std::optional<double> packed_clock_scale(const std::vector<double>& numbers) {
  const double latest = std::ranges::max(numbers);
  const double scale = latest > 2400 ? 1 : 100;
  const auto is_clock = [&](double number) { return packed_clock(number * scale).has_value(); };
  return latest >= 100 && std::ranges::all_of(numbers, is_clock) ? std::optional(scale) : std::nullopt;
}

}  // namespace

Part part_named_by(const Column& column) {
  std::string letters = lowercase(column.name);
  std::erase_if(letters, [](char c) { return c == ' ' || c == '_' || c == '.'; });
  const auto* found = std::ranges::find(kPartNames, letters, &std::pair<std::string_view, Part>::first);
  return found == kPartNames.end() ? kNoPart : found->second;
}

std::string_view full_name_of(Part part) {
  return std::ranges::find(kPartNames, part, &std::pair<std::string_view, Part>::second)->first;
}

std::vector<double> unpacked_dates(const std::vector<double>& numbers) {
  // 200131 is no month, so beside it 200101 is a day too.
  const auto short_date = [](double number) -> std::optional<double> {
    return number >= 1e5 && number < 1e6 ? packed_date(number + (number < 69e4 ? 2000e4 : 1900e4)) : std::nullopt;
  };
  for (const auto as_date : {packed_date, +short_date}) {
    std::vector<double> dates;
    for (const double number : numbers) {
      const std::optional<double> date = as_date(number);
      if (!date) break;
      dates.push_back(*date);
    }
    if (dates.size() == numbers.size()) return dates;
  }
  return {};
}

std::vector<double> hour_seconds(std::vector<double> hours, bool beside_date) {
  const std::optional<double> scale = beside_date ? packed_clock_scale(hours) : std::nullopt;
  for (double& hour : hours) hour = scale ? packed_clock(hour * *scale).value_or(0) : 3600 * hour;
  return hours;
}

// A spreadsheet counts days from the end of 1899.
std::vector<double> dates_before_clock(std::vector<double> numbers) {
  constexpr double kDaysTo1970 = 25569;
  const auto is_serial = [](double day) { return day >= 1e4 && day < 8e4 && day == std::floor(day); };
  if (!std::ranges::all_of(numbers, is_serial)) return unpacked_dates(numbers);
  for (double& day : numbers) day = (day - kDaysTo1970) * kDaySeconds;
  return numbers;
}

// The longest day has 25 hours.
bool could_be_part(const std::vector<double>& numbers, Part part) {
  constexpr std::array<double, kNoPart> kHighest{9999, 12, 31, 25, 59, 61, 367};
  const bool is_whole = part == kYear || part == kMonth || part == kDay || part == kMinute;
  const auto fits = [&](double number) {
    return number >= 0 && number <= kHighest.at(part) && (!is_whole || number == std::floor(number));
  };
  return !numbers.empty() && (std::ranges::all_of(numbers, fits) || (part == kHour && packed_clock_scale(numbers)));
}

}  // namespace fusde
