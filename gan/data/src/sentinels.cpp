#include "sentinels.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <set>

#include <fusde/core/error.hpp>
#include <fusde/core/names.hpp>
#include <fusde/gan/table/numbers.hpp>

namespace fusde {
namespace {

constexpr Index kFewestSentinels = 3;  // one or two may be real outliers
// How far a sentinel lies from the other values, in units of the range of their middle 80%. A column with few distinct
// values, such as a list of prices, needs more, since its real values are far apart too.
constexpr double kFarFromMany = 1;
constexpr double kFarFromFew = 10;
constexpr Index kManyValues = 20;
// Fill values such as 1e20 and 9.97e36 lie beyond any measurement.
constexpr double kSmallestFillValue = 1e20;

// The second test finds a sentinel that was stored as float32.
bool is_sentinel(double value, double sentinel) { return value == sentinel || value == static_cast<float>(sentinel); }

// Nines (99, -999.9), other repeated digits (-8888), negative hundreds, and the ends of the integer types.
bool looks_like_sentinel(double value) {
  if (std::abs(value) >= kSmallestFillValue) return true;
  for (const double end : {-32768.0, -32767.0, 32767.0, 65535.0, -2147483648.0, 2147483647.0, 4294967295.0}) {
    if (value == end) return true;
  }
  if (std::abs(value) < 9.9 || std::abs(value) >= 1e12) return false;
  std::string digits = shortest_text(std::abs(value));
  std::erase(digits, '.');
  const bool one_digit = digits.find_first_not_of(digits.front()) == std::string::npos;
  if (one_digit && (digits.front() == '9' || (value < 0 && digits.size() >= 3))) return true;
  return value < 0 && (std::fmod(value, 100) == 0 || value == -999.25);  // the latter is that of well logs
}

// What was written, if the value has been through float32.
double as_written(double value) {
  const auto narrow = static_cast<float>(value);
  return narrow == value && value != std::floor(value) ? parse_number(shortest_text(narrow), '.').value_or(value)
                                                       : value;
}

template <class SomeRecords, class Visit>
void for_each_number(SomeRecords& records, const Visit& visit) {
  const std::size_t width = records.channels.size();
  for (auto& record : records.records) {
    for (std::size_t row = 0; row < record.values.size(); row += width) {
      for (std::size_t column = 0; column < width; ++column) {
        if (!records.holds_codes(column)) visit(column, record.values[row + column]);
      }
    }
  }
}

std::set<double> suspect_extremes(const Records& records) {
  std::vector<std::pair<double, double>> ranges(records.channels.size(), {HUGE_VAL, -HUGE_VAL});
  for_each_number(records, [&](std::size_t column, double value) {
    ranges[column] = {std::min(ranges[column].first, value), std::max(ranges[column].second, value)};
  });
  std::set<double> suspects;
  for (const auto& [low, high] : ranges) {
    for (const double extreme : {as_written(low), as_written(high)}) {
      if (low < high && looks_like_sentinel(extreme)) suspects.insert(extreme);
    }
  }
  return suspects;
}

enum class Isolation { kNone, kApart, kFar };

Isolation isolation_of(double suspect, std::vector<double> others) {
  if (others.empty()) return Isolation::kApart;
  const auto [low, high] = std::ranges::minmax(others);
  if (suspect > low && suspect < high) return Isolation::kNone;
  const auto decile = [&](Index which) {
    const auto at = others.begin() + (std::ssize(others) - 1) * which / 10;
    std::ranges::nth_element(others, at);
    return *at;
  };
  const double first = decile(1);
  const double ninth = decile(9);
  const double distance = suspect < low ? low - suspect : suspect - high;
  // A limit of detection, or a cap, has other values leading up to it.
  if (distance <= (suspect < low ? first - low : high - ninth)) return Isolation::kNone;
  std::set<double> distinct;
  for (auto value = others.begin(); value != others.end() && std::ssize(distinct) < kManyValues; ++value)
    distinct.insert(*value);
  const bool far = std::ssize(distinct) < kManyValues
                       ? low < high && distance > kFarFromFew * (high - low)
                       : distance > kFarFromMany * (ninth - first) || (suspect < 0 && low >= 0);
  return far ? Isolation::kFar : Isolation::kApart;
}

bool is_evident(const Records& records, double suspect) {
  std::vector<Index> counts(records.channels.size());
  for_each_number(records,
                  [&](std::size_t column, double value) { counts[column] += is_sentinel(value, suspect) ? 1 : 0; });
  if (std::ranges::max(counts) < kFewestSentinels) return false;
  std::vector<std::vector<double>> others(counts.size());
  for_each_number(records, [&](std::size_t column, double value) {
    if (counts[column] > 0 && !std::isnan(value) && !is_sentinel(value, suspect)) others[column].push_back(value);
  });
  bool far_somewhere = false;
  for (std::vector<double>& column : others) {
    const Isolation isolation = isolation_of(suspect, std::move(column));
    if (isolation == Isolation::kNone) return false;
    far_somewhere = far_somewhere || isolation == Isolation::kFar;
  }
  return far_somewhere;
}

}  // namespace

Index make_gaps(Records& records, double sentinel) {
  Index count = 0;
  for_each_number(records, [&](std::size_t /*column*/, double& value) {
    if (!is_sentinel(value, sentinel)) return;
    value = std::numeric_limits<double>::quiet_NaN();
    ++count;
  });
  return count;
}

std::vector<double> remove_evident_sentinels(Records& records) {
  std::vector<double> found;
  // One sentinel may hide another, as -9999 does -999.
  for (bool again = true; again;) {
    again = false;
    for (const double suspect : suspect_extremes(records)) {
      if (!is_evident(records, suspect)) continue;
      const Index count = make_gaps(records, suspect);
      records.notes.push_back(message("took ", count, " values of ", shortest_text(suspect),
                                      " as gaps, since they lie far from the rest; --missing none keeps them"));
      found.push_back(suspect);
      again = true;
    }
  }
  return found;
}

}  // namespace fusde
