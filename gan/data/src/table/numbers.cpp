#include <fusde/gan/table/numbers.hpp>

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <string>

#include <fusde/gan/table/text.hpp>

namespace fusde {
namespace {

std::optional<double> parse_plain(std::string_view text) {
  double value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc() || end != text.data() + text.size() || std::isnan(value)) return std::nullopt;
  return value;
}

bool take_any(std::string_view& text, std::initializer_list<std::string_view> prefixes) {
  const auto* found = std::ranges::find_if(
      prefixes, [&](std::string_view prefix) { return text.starts_with(prefix.front()) && text.starts_with(prefix); });
  if (found != prefixes.end()) text.remove_prefix(found->size());
  return found != prefixes.end();
}

std::size_t take_digits(std::string_view& text, std::string& to) {
  const auto count = static_cast<std::size_t>(std::ranges::find_if_not(text, is_digit) - text.begin());
  to += text.substr(0, count);
  text.remove_prefix(count);
  return count;
}

}  // namespace

bool is_gap(std::string_view cell) {
  constexpr std::array<std::string_view, 15> kGaps{"",    ".",    "-",    "--",   "?",    "na",  "n/a", "#n/a",
                                                   "nan", "-nan", "null", "none", "<na>", "nat", "\\n"};
  return cell.empty() ||
         (cell.size() <= 4 && !is_digit(cell.back()) && std::ranges::find(kGaps, lowercase(cell)) != kGaps.end());
}

bool is_filler(std::string_view cell) {
  constexpr std::array<std::string_view, 7> kFillers{"missing", "n.a.", "n.a", "n/d", "\u2013", "\u2014", "\u2026"};
  if (cell.empty() || is_digit(cell.back())) return false;
  return cell.find_first_not_of("*-._?:/") == std::string_view::npos ||
         (cell.size() <= 7 && std::ranges::find(kFillers, lowercase(cell)) != kFillers.end());
}

std::optional<double> parse_number(std::string_view cell, char decimal) {
  if (decimal == '.') {
    if (const std::optional<double> value = parse_plain(cell)) return value;
  }
  std::string plain = take_any(cell, {"-", "\u2212"}) ? "-" : "";
  if (plain.empty()) take_any(cell, {"+"});
  const bool leading_zero = cell.starts_with('0');
  const std::size_t leading = take_digits(cell, plain);
  std::size_t group = 3;
  while (take_any(cell, {decimal == '.' ? "," : ".", " ", "'", "\u2019", "\u00A0", "\u202F"})) {
    // In India, the groups before the last have two digits.
    const bool may_be_lakhs = decimal == '.' && leading <= 2;
    group = take_digits(cell, plain);
    if (leading == 0 || leading > 3 || leading_zero || (group != 3 && !(group == 2 && may_be_lakhs)))
      return std::nullopt;
  }
  if (group != 3) return std::nullopt;
  if (take_any(cell, {{&decimal, 1}})) {
    plain += '.';
  } else if (leading == 0) {
    return std::nullopt;
  }
  return parse_plain(plain.append(cell));
}

std::optional<double> parse_flag(std::string_view cell) {
  if (cell.size() != 4 && cell.size() != 5) return std::nullopt;
  const std::string word = lowercase(cell);
  if (word != "true" && word != "false") return std::nullopt;
  return word == "true" ? 1 : 0;
}

void DecimalEvidence::add(std::string_view cell) {
  const auto* mark = std::ranges::find_if(cell, [](char c) { return c == '.' || c == ','; });
  // Once one mark is in the lead, only the other can change the verdict.
  if (mark == cell.end() || (*mark == '.' ? points : commas) > 1000) return;
  const bool with_point = parse_number(cell, '.').has_value();
  const bool with_comma = parse_number(cell, ',').has_value();
  if (with_point && with_comma) {
    (*mark == '.' ? unclear_point : unclear_comma) = true;
  } else if (with_point || with_comma) {
    ++(with_point ? points : commas);
  }
}

std::optional<char> DecimalEvidence::verdict() const {
  if (points + commas == 0) return std::nullopt;
  return points >= commas ? '.' : ',';
}

}  // namespace fusde
