#include <fusde/gan/table/header.hpp>

#include <algorithm>
#include <set>

#include <fusde/gan/table/numbers.hpp>

#include "wide.hpp"

namespace fusde {
namespace {

constexpr std::size_t kFewestTimes = 3;

std::size_t distinct_count(const std::vector<std::string>& names) {
  return std::set<std::string_view>(names.begin(), names.end()).size();
}

// Whole numbers are times only if they are years, months or days that run one way.
bool are_calendar_numbers(const std::vector<double>& numbers) {
  const auto is_packed = [](double number) { return packed_date(number).has_value(); };
  const bool one_way = std::ranges::adjacent_find(numbers, std::greater_equal()) == numbers.end() ||
                       std::ranges::adjacent_find(numbers, std::less_equal()) == numbers.end();
  return one_way && (std::ranges::all_of(numbers, is_year) || std::ranges::all_of(numbers, is_packed));
}

}  // namespace

std::vector<std::string> joined_names(std::span<const std::vector<std::string>> levels, std::size_t preferred) {
  std::vector<std::string> names = levels[preferred];
  if (distinct_count(names) == names.size()) return names;
  names.assign(names.size(), "");
  for (const std::vector<std::string>& level : levels) {
    std::vector<std::string> longer = names;
    for (std::size_t i = 0; i < names.size(); ++i)
      longer[i].append(names[i].empty() || level[i].empty() ? "" : "_").append(level[i]);
    if (distinct_count(longer) > distinct_count(names)) names = std::move(longer);
  }
  return distinct_count(names) > distinct_count(levels[preferred]) ? names : levels[preferred];
}

std::vector<std::size_t> columns_named_by_times(std::span<const std::string> names) {
  std::vector<std::size_t> dated;
  std::vector<std::size_t> numbered;
  std::vector<double> numbers;
  for (std::size_t i = 0; i < names.size(); ++i) {
    const std::string_view time = time_in_name(names[i]);
    if (const std::optional<double> number = parse_number(time, '.')) {
      if (time.size() < 4) continue;  // the name of a column that has none
      numbered.push_back(i);
      numbers.push_back(*number);
    } else if (!is_number(time) && (is_date(time) || parse_clock(time))) {
      dated.push_back(i);
    }
  }
  if (dated.size() < kFewestTimes && are_calendar_numbers(numbers)) dated = std::move(numbered);
  if (dated.size() < kFewestTimes || 3 * dated.size() < names.size()) dated.clear();
  return dated;
}

}  // namespace fusde
