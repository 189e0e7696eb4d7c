#include <fusde/gan/table/dates.hpp>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <iomanip>
#include <sstream>
#include <string>

#include <fusde/gan/table/text.hpp>

namespace fusde {
namespace {

struct Digits {
  double value = 0;
  int count = 0;
};

class Scanner {
 public:
  explicit Scanner(std::string_view text) : rest_(text) {}

  bool at_end() const { return rest_.empty(); }

  bool take(std::string_view any_of) {
    if (rest_.empty() || std::ranges::find(any_of, rest_.front()) == any_of.end()) return false;
    rest_.remove_prefix(1);
    return true;
  }

  void skip(std::string_view any_of) {
    while (take(any_of)) {
    }
  }

  Digits digits(int most = 20) {
    Digits result;
    for (; result.count < most && !rest_.empty() && rest_.front() >= '0' && rest_.front() <= '9';
         rest_.remove_prefix(1)) {
      result = {10 * result.value + (rest_.front() - '0'), result.count + 1};
    }
    return result;
  }

  std::string word() {
    const auto* end = std::ranges::find_if(rest_, [](char c) { return (c | 32) < 'a' || (c | 32) > 'z'; });
    std::string result = lowercase({rest_.begin(), end});
    rest_.remove_prefix(result.size());
    return result;
  }

 private:
  std::string_view rest_;
};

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

std::optional<DateFields> scan_date(Scanner& scanner) {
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

std::optional<double> scan_time_of_day(Scanner& scanner) {
  Digits hour = scanner.digits(2);
  const bool has_minute = scanner.take(":.");
  const Digits minute = scanner.digits(2);
  const Digits second = scanner.take(":.") ? scanner.digits(2) : Digits();
  const Digits fraction = scanner.take(".,") ? scanner.digits() : Digits();
  if (hour.count == 0 || !has_minute || minute.count != 2 || hour.value > 24 || minute.value > 59 || second.value > 60)
    return std::nullopt;
  scanner.skip(" ");
  if (const std::string word = scanner.word(); word == "am" || word == "pm") {
    hour.value = std::fmod(hour.value, 12) + (word == "pm" ? 12 : 0);
  } else if (!word.empty() && word != "z" && word != "utc" && word != "gmt") {
    return std::nullopt;
  }
  double seconds = 3600 * hour.value + 60 * minute.value + second.value;
  if (fraction.count > 0) seconds += fraction.value / std::pow(10, fraction.count);
  scanner.skip(" ");
  if (const int sign = scanner.take("+") ? 1 : scanner.take("-") ? -1 : 0; sign != 0) {
    seconds -= sign * 3600 * scanner.digits(2).value;
    scanner.take(":");
    seconds -= sign * 60 * scanner.digits(2).value;
  }
  return scanner.at_end() ? std::optional(seconds) : std::nullopt;
}

}  // namespace

std::optional<double> calendar_seconds(double year, double month, double day) {
  const auto whole_within = [](double value, double highest) {
    return value >= 1 && value <= highest && value == std::floor(value);
  };
  if (!whole_within(year, 9999) || !whole_within(month, 12) || !whole_within(day, 31)) return std::nullopt;
  const std::chrono::year_month_day date =
      std::chrono::year(static_cast<int>(year)) / static_cast<int>(month) / static_cast<int>(day);
  if (!date.ok()) return std::nullopt;
  return std::chrono::duration<double>(std::chrono::sys_days(date).time_since_epoch()).count();
}

std::optional<double> packed_date(double number) {
  // Six digits are often something else, so their years are held to a narrower span.
  if (number >= 1800e2 && number < 2200e2) return calendar_seconds(std::floor(number / 100), std::fmod(number, 100), 1);
  if (!(number >= 1000e4 && number <= 3000e4)) return std::nullopt;
  return calendar_seconds(std::floor(number / 1e4), std::fmod(std::floor(number / 100), 100), std::fmod(number, 100));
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
  Scanner scanner(cell);
  const std::optional<DateFields> fields = scan_date(scanner);
  const std::optional<double> date = fields ? resolve(*fields, order) : std::nullopt;
  if (!date || scanner.at_end()) return date;
  scanner.skip("T ,_");
  const std::optional<double> time = scan_time_of_day(scanner);
  return time ? std::optional(*date + *time) : std::nullopt;
}

std::optional<double> parse_time_of_day(std::string_view cell) {
  Scanner scanner(cell);
  return scan_time_of_day(scanner);
}

}  // namespace fusde
