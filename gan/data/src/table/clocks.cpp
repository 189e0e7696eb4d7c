// Times of day, and elapsed times.
#include <array>
#include <cmath>
#include <utility>

#include <fusde/gan/table/dates.hpp>

#include "date_scanner.hpp"

namespace fusde {
namespace {

// In hours east of UTC. IST is left out, since three countries claim it.
constexpr std::array<std::pair<std::string_view, int>, 22> kZones{
    {{"", 0},     {"z", 0},    {"utc", 0},  {"gmt", 0},  {"wet", 0},   {"west", 1},  {"bst", 1},  {"cet", 1},
     {"cest", 2}, {"eet", 2},  {"eest", 3}, {"jst", 9},  {"aest", 10}, {"aedt", 11}, {"est", -5}, {"edt", -4},
     {"cst", -6}, {"cdt", -5}, {"mst", -7}, {"mdt", -6}, {"pst", -8},  {"pdt", -7}}};

// With what follows a decimal mark.
double with_fraction(DateScanner& scanner, double whole) {
  if (!scanner.take(".,")) return whole;
  const Digits fraction = scanner.digits();
  return whole + fraction.value / std::pow(10, fraction.count);
}

// In seconds east of UTC: Z, +01, UTC-0500, CET or +01:00[Europe/Paris].
std::optional<double> scan_zone(DateScanner& scanner, const std::string& name) {
  const auto* zone = std::ranges::find(kZones, name, &std::pair<std::string_view, int>::first);
  if (zone == kZones.end()) return std::nullopt;
  scanner.skip(" ");
  const int sign = scanner.take("+") ? 1 : scanner.take("-") || scanner.take_text("\u2212") ? -1 : 0;
  if (sign == 0) return scanner.at_end() ? std::optional(3600.0 * zone->second) : std::nullopt;
  const Digits hours = scanner.digits(2);
  scanner.take(":");
  const Digits minutes = scanner.digits(2);
  // The zone's name after its offset says nothing more.
  scanner.skip(" ");
  scanner.word();
  const bool ends = scanner.at_end() || (scanner.take("[(") && scanner.rest().find_first_of("])") != std::string::npos);
  if (!ends || hours.count == 0 || hours.value > 14) return std::nullopt;
  return sign * (3600 * hours.value + 60 * minutes.value);
}

// P1DT2H30M. Months and years have no fixed length.
std::optional<double> scan_iso_duration(DateScanner& scanner) {
  double seconds = 0;
  bool in_time = false;
  do {
    in_time = scanner.take("T") || in_time;
    const Digits whole = scanner.digits();
    const double count = with_fraction(scanner, whole.value);
    const double unit = !in_time ? (scanner.take("W")   ? 7
                                    : scanner.take("D") ? 1
                                                        : 0) *
                                       kDaySeconds
                                 : (scanner.take("H")   ? 3600
                                    : scanner.take("M") ? 60
                                    : scanner.take("S") ? 1
                                                        : 0);
    if (whole.count == 0 || unit == 0) return std::nullopt;
    seconds += count * unit;
  } while (!scanner.at_end());
  return seconds;
}

// 47:59, 100:00:00.5, or with whole days as pandas and Python write them: 2 days 03:00:00.
std::optional<double> scan_elapsed(DateScanner& scanner) {
  const double sign = scanner.take("-") ? -1 : 1;
  if (scanner.take("P")) {
    const std::optional<double> seconds = scan_iso_duration(scanner);
    return seconds ? std::optional(sign * *seconds) : std::nullopt;
  }
  const Digits first = scanner.digits(6);
  if (first.count == 0) return std::nullopt;
  if (scanner.take_text(" day")) {
    scanner.skip("s, +");
    const std::optional<double> rest = scan_time_of_day(scanner, false);
    return rest ? std::optional(sign * first.value * kDaySeconds + *rest) : std::nullopt;
  }
  const Digits minute = scanner.take(":") ? scanner.digits(2) : Digits();
  const bool has_second = scanner.take(":");
  const Digits second = has_second ? scanner.digits(2) : Digits{0, 2};
  const double rest =
      has_second ? 60 * minute.value + with_fraction(scanner, second.value) : 60 * with_fraction(scanner, minute.value);
  if (minute.count != 2 || second.count != 2 || rest >= 3600 || !scanner.at_end()) return std::nullopt;
  return sign * (3600 * first.value + rest);
}

}  // namespace

std::optional<double> scan_time_of_day(DateScanner& scanner, bool after_date) {
  const bool is_iso = scanner.take("Tt");
  std::array<double, 3> parts{};
  const Digits hour = scanner.digits(2);
  parts[0] = hour.value;
  // Points separate the parts of 18.00.00, but start the fraction of T18.5.
  const bool pointed = scanner.rest().starts_with('.') && (!is_iso || std::ranges::count(scanner.rest(), '.') > 1);
  const bool basic = (after_date || is_iso) && !scanner.at_end() && is_digit(scanner.rest().front());
  std::size_t last = 0;
  while (last < 2 &&
         (basic ? !scanner.at_end() && is_digit(scanner.rest().front()) : scanner.take(pointed ? ".:" : ":"))) {
    const Digits part = scanner.digits(2);
    if (part.count != 2 && (last == 0 || part.count == 0)) return std::nullopt;
    parts.at(++last) = part.value;
  }
  parts.at(last) = with_fraction(scanner, parts.at(last));
  if (hour.count == 0 || hour.value > 24 || parts[1] >= 60 || parts[2] >= 61) return std::nullopt;
  double seconds = 3600 * parts[0] + 60 * parts[1] + parts[2];
  const bool is_enough = last > 0 || after_date;
  if (scanner.at_end() && is_enough) return seconds;
  scanner.skip(" ");
  scanner.take_text("\u202F");
  std::string word = scanner.word();
  if (word == "am" || word == "pm") {
    seconds = std::fmod(seconds, kDaySeconds / 2) + (word == "pm" ? kDaySeconds / 2 : 0);
    scanner.skip(" ");
    word = scanner.word();
  } else if (!is_enough) {
    return std::nullopt;
  }
  const std::optional<double> zone = scan_zone(scanner, word);
  return zone ? std::optional(seconds - *zone) : std::nullopt;
}

std::optional<double> parse_time_of_day(std::string_view cell) {
  DateScanner scanner(cell);
  return scan_time_of_day(scanner, false);
}

std::optional<double> parse_clock(std::string_view cell) {
  if (const std::optional<double> time = parse_time_of_day(cell)) return time;
  DateScanner scanner(cell);
  return scan_elapsed(scanner);
}

}  // namespace fusde
