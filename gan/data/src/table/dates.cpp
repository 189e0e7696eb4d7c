#include <fusde/gan/table/dates.hpp>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <iomanip>
#include <sstream>
#include <string>

#include "date_scanner.hpp"

namespace fusde {
namespace {

// From 1, or 0 if the word begins none of the names.
template <std::size_t kCount>
int position_of(const std::string& word, const std::array<std::string_view, kCount>& names) {
  const auto found =
      std::ranges::find_if(names, [&](std::string_view name) { return word.size() >= 3 && name.starts_with(word); });
  return found == names.end() ? 0 : static_cast<int>(found - names.begin()) + 1;
}

constexpr std::array<std::string_view, 12> kMonths{"january",   "february", "march",    "april",
                                                   "may",       "june",     "july",     "august",
                                                   "september", "october",  "november", "december"};
constexpr std::array<std::string_view, 7> kWeekdays{"monday", "tuesday",  "wednesday", "thursday",
                                                    "friday", "saturday", "sunday"};

struct DateFields {
  std::array<Digits, 3> numbers;
  int count = 0;
  int named_month = 0;

  int size() const { return count + (named_month > 0 ? 1 : 0); }
};

std::optional<DateFields> scan_date(DateScanner& scanner) {
  DateFields fields;
  for (; fields.size() < 3 && !scanner.at_end(); scanner.skip(fields.size() < 3 ? "-/., " : "")) {
    if (const Digits number = scanner.digits(); number.count > 0) {
      fields.numbers.at(fields.count++) = number;
      continue;
    }
    const std::string word = scanner.word();
    const bool ordinal = fields.count > 0 && (word == "st" || word == "nd" || word == "rd" || word == "th");
    if (word == "q" && fields.named_month == 0) {
      fields.named_month = static_cast<int>(3 * scanner.digits(1).value) - 2;
      if (fields.named_month < 1) return std::nullopt;
    } else if (!ordinal && position_of(word, kWeekdays) == 0) {
      if (fields.named_month > 0 || (fields.named_month = position_of(word, kMonths)) == 0) return std::nullopt;
    }
  }
  return fields;
}

std::optional<double> resolve(const DateFields& fields, DateOrder order) {
  const auto date = [](Digits year, double month, Digits day) -> std::optional<double> {
    if ((year.count != 2 && year.count != 4) || day.count > 2) return std::nullopt;
    // Two-digit years pivot as in POSIX.
    return calendar_seconds(year.count == 4 ? year.value : year.value + (year.value < 69 ? 2000 : 1900), month,
                            day.value);
  };
  const auto [a, b, c] = fields.numbers;
  const bool year_first = a.count == 4 || order == DateOrder::kYearFirst;
  if (fields.named_month > 0) {
    if (fields.count == 1) return date(a, fields.named_month, {1, 1});
    return year_first ? date(a, fields.named_month, b) : date(b, fields.named_month, a);
  }
  if (fields.count == 2 && a.count == 4) return date(a, b.value, {1, 1});
  if (fields.count == 2 && b.count == 4) return date(b, a.value, {1, 1});
  if (fields.count < 3) return std::nullopt;
  if (year_first) return date(a, b.value, c);
  return order == DateOrder::kMonthFirst ? date(c, a.value, b) : date(c, b.value, a);
}

std::optional<double> week_seconds(double year, double week, double weekday) {
  // Week 1 is the one with 4 January, and a week belongs to the year of its Thursday.
  const std::optional<double> fourth = calendar_seconds(year, 1, 4);
  if (!fourth || week < 1 || weekday < 1 || weekday > 7) return std::nullopt;
  const std::chrono::sys_days day{std::chrono::days(std::lround(*fourth / kDaySeconds))};
  const double monday = *fourth + kDaySeconds * (7 * (week - 1) + 1 - std::chrono::weekday(day).iso_encoding());
  if (monday + 3 * kDaySeconds > calendar_seconds(year, 12, 31)) return std::nullopt;
  return monday + (weekday - 1) * kDaySeconds;
}

// ISO 8601's calendar, week and ordinal dates, with hyphens or without, and the 2024M01 of statistics offices.
std::optional<double> scan_iso_date(DateScanner& scanner) {
  const Digits year = scanner.digits(scanner.take("+") ? 6 : 4);
  if (year.count < 4) return std::nullopt;
  const bool extended = scanner.take("-");
  if (scanner.take("Ww")) {
    const Digits week = scanner.digits(2);
    scanner.take("-");
    const Digits weekday = scanner.digits(1);
    return week_seconds(year.value, week.value, weekday.count == 0 ? 1 : weekday.value);
  }
  if (scanner.take("M")) return calendar_seconds(year.value, scanner.digits(2).value, 1);
  const Digits rest = scanner.digits(4);
  if (rest.count == 3) return ordinal_seconds(year.value, rest.value);
  if (extended)
    return scanner.take("-") ? calendar_seconds(year.value, rest.value, scanner.digits(2).value) : std::nullopt;
  if (rest.count != 4) return std::nullopt;
  return calendar_seconds(year.value, std::floor(rest.value / 100), std::fmod(rest.value, 100));
}

std::optional<double> with_time_of_day(std::optional<double> date, DateScanner& scanner) {
  if (!date || scanner.at_end() || scanner.rest() == "Z") return date;
  // Without a separator, 2024-01-311 would be one o'clock.
  if (is_digit(scanner.rest().front())) return std::nullopt;
  scanner.skip(" ,_:");
  scanner.take_text("at ");
  const std::optional<double> time = scan_time_of_day(scanner, true);
  return time ? std::optional(*date + *time) : std::nullopt;
}

}  // namespace

std::optional<double> calendar_seconds(double year, double month, double day) {
  const auto whole_within = [](double value, double highest) {
    return value >= 1 && value <= highest && value == static_cast<int>(value);
  };
  if (!whole_within(year, 9999) || !whole_within(month, 12) || !whole_within(day, 31)) return std::nullopt;
  const std::chrono::year_month_day date =
      std::chrono::year(static_cast<int>(year)) / static_cast<int>(month) / static_cast<int>(day);
  if (!date.ok()) return std::nullopt;
  return std::chrono::duration<double>(std::chrono::sys_days(date).time_since_epoch()).count();
}

std::optional<double> ordinal_seconds(double year, double day) {
  const std::optional<double> first = calendar_seconds(year, 1, 1);
  if (!first || !(day >= 1) || *first + std::floor(day - 1) * kDaySeconds > calendar_seconds(year, 12, 31))
    return std::nullopt;
  return *first + (day - 1) * kDaySeconds;
}

std::optional<double> packed_date(double number) {
  if (number != std::floor(number)) return std::nullopt;
  if (number >= 1800e3 && number < 2200e3) return ordinal_seconds(std::floor(number / 1e3), std::fmod(number, 1e3));
  // With the hour, the minute and the second.
  for (const auto& [scale, unit] : {std::pair(1e2, 1e4), {1e4, 1e2}, {1e6, 1.0}}) {
    if (number < 1900e4 * scale || number >= 2100e4 * scale) continue;
    const std::optional<double> date = packed_date(std::floor(number / scale));
    const std::optional<double> time = packed_clock(std::fmod(number, scale) * unit);
    return date && time ? std::optional(*date + *time) : std::nullopt;
  }
  // Six digits are often something else, so their years are held to a narrower span.
  if (number >= 1800e2 && number < 2200e2) return calendar_seconds(std::floor(number / 100), std::fmod(number, 100), 1);
  if (!(number >= 1000e4 && number <= 3000e4)) return std::nullopt;
  return calendar_seconds(std::floor(number / 1e4), std::fmod(std::floor(number / 100), 100), std::fmod(number, 100));
}

std::optional<double> packed_clock(double number) {
  const double minute = std::fmod(std::floor(number / 100), 100);
  const double second = std::fmod(number, 100);
  if (!(number >= 0 && number <= 240000) || minute > 59 || second >= 60) return std::nullopt;
  return 3600 * std::floor(number / 1e4) + 60 * minute + second;
}

std::string date_text(double seconds) {
  using namespace std::chrono;
  const sys_time<microseconds> moment{microseconds(std::llround(seconds * 1e6))};
  const sys_days midnight = floor<days>(moment);
  const year_month_day date(midnight);
  const hh_mm_ss clock(moment - midnight);
  std::ostringstream text;
  const auto put = [&](const char* before, int digits, auto number) {
    text << before << std::setfill('0') << std::setw(digits) << number;
  };
  put("", 4, static_cast<int>(date.year()));
  put("-", 2, static_cast<unsigned>(date.month()));
  put("-", 2, static_cast<unsigned>(date.day()));
  if (moment == midnight) return text.str();
  put("T", 2, clock.hours().count());
  put(":", 2, clock.minutes().count());
  put(":", 2, clock.seconds().count());
  if (clock.subseconds().count() > 0) put(".", 6, clock.subseconds().count());
  return text.str();
}

std::optional<double> parse_date(std::string_view cell, DateOrder order) {
  DateScanner scanner(cell);
  if (const std::optional<double> moment = with_time_of_day(scan_iso_date(scanner), scanner)) return moment;
  scanner = DateScanner(cell);
  const std::optional<DateFields> fields = scan_date(scanner);
  return with_time_of_day(fields ? resolve(*fields, order) : std::nullopt, scanner);
}

}  // namespace fusde
