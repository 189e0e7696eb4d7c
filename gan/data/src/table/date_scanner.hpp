// What the readers of dates and of clocks share.
#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include <fusde/gan/table/text.hpp>

namespace fusde {

struct Digits {
  double value = 0;
  int count = 0;
};

class DateScanner {
 public:
  explicit DateScanner(std::string_view text) : rest_(text) {}

  bool at_end() const { return rest_.empty(); }
  std::string_view rest() const { return rest_; }

  bool take(std::string_view any_of) {
    if (rest_.empty() || std::ranges::find(any_of, rest_.front()) == any_of.end()) return false;
    rest_.remove_prefix(1);
    return true;
  }

  bool take_text(std::string_view text) {
    if (!rest_.starts_with(text)) return false;
    rest_.remove_prefix(text.size());
    return true;
  }

  void skip(std::string_view any_of) {
    while (take(any_of)) {
    }
  }

  Digits digits(int most = 18) {
    std::int64_t whole = 0;
    int count = 0;
    for (; count < most && !rest_.empty() && is_digit(rest_.front()); rest_.remove_prefix(1), ++count)
      whole = 10 * whole + (rest_.front() - '0');
    return {static_cast<double>(whole), count};
  }

  std::string word() {
    std::string result = lowercase({rest_.begin(), std::ranges::find_if_not(rest_, is_letter)});
    rest_.remove_prefix(result.size());
    return result;
  }

 private:
  std::string_view rest_;
};

/// The rest of the text as a time of day with its zone, in seconds after midnight UTC. Only after a date may it be as
/// short as 18 or 1830.
std::optional<double> scan_time_of_day(DateScanner& scanner, bool after_date);

}  // namespace fusde
