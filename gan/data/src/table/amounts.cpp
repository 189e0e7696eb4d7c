#include <fusde/gan/table/amounts.hpp>

#include <algorithm>
#include <array>
#include <string>
#include <utility>

#include <fusde/gan/table/numbers.hpp>
#include <fusde/gan/table/text.hpp>

namespace fusde {
namespace {

constexpr std::size_t kLongestUnit = 16;

using Spellings = std::initializer_list<std::string_view>;
const Spellings kSpaces{" ", "\u00A0", "\u202F"};
const Spellings kMinuses{"-", "\u2212", "\u2013"};
const Spellings kCurrencies{"$",   "€",   "£",   "¥",   "₹",   "₩",   "₽", "₺",   "₪",   "₫",   "₱",   "₦",
                            "₴",   "฿",   "₿", "￥",  "US$", "R$",  "C$",  "CA$", "A$",  "AU$", "NZ$", "HK$",
                            "S$",  "NT$", "MX$", "zł",  "Kč",  "kr.", "kr",  "Rs.", "Rs",  "Rp",  "USD", "EUR",
                            "GBP", "JPY", "CNY", "CHF", "CAD", "AUD", "NZD", "HKD", "SGD", "INR", "KRW", "BRL",
                            "MXN", "SEK", "NOK", "DKK", "PLN", "CZK", "HUF", "RUB", "TRY", "ZAR"};
// Straight after a whole number, other letters make a code, such as 12A or 3rd.
const Spellings kUnspacedUnits{"g",   "kg", "mg",  "lb", "lbs", "mm",  "cm",  "km",  "ft",  "mi",   "ml",  "s",
                               "ms",  "us", "ns",  "h",  "hr",  "min", "kW",  "MW",  "Wh",  "kWh",  "MWh", "W",
                               "V",   "mV", "mA",  "Hz", "Pa",  "kPa", "hPa", "bar", "psi", "mph",  "rpm", "bpm",
                               "ppm", "dB", "dBm", "bp", "bps", "x",   "KB",  "MB",  "GB",  "km/h", "m/s"};

// Each returns what it took, which is empty if none matched. One byte rules out most spellings without a call.
std::string_view take_front(std::string_view& text, Spellings spellings) {
  const auto* found = std::ranges::find_if(
      spellings, [&](std::string_view one) { return text.starts_with(one.front()) && text.starts_with(one); });
  if (found == spellings.end()) return {};
  text.remove_prefix(found->size());
  return *found;
}

std::string_view take_back(std::string_view& text, Spellings spellings) {
  const auto* found = std::ranges::find_if(
      spellings, [&](std::string_view one) { return text.ends_with(one.back()) && text.ends_with(one); });
  if (found == spellings.end()) return {};
  text.remove_suffix(found->size());
  return *found;
}

bool strip_spaces(std::string_view& text) {
  const std::size_t before = text.size();
  while (!take_front(text, kSpaces).empty() || !take_back(text, kSpaces).empty()) {
  }
  return text.size() < before;
}

// Takes one sign or currency from either end, since they come in any order: -$5, $-5, ($5), $(5), 5- €.
bool take_decoration(std::string_view& text, Amount& amount) {
  strip_spaces(text);
  if (text.empty() || (is_digit(text.front()) && is_digit(text.back()))) return false;
  if (amount.currency.empty()) {
    if (!is_digit(text.front())) amount.currency = take_front(text, kCurrencies);
    if (amount.currency.empty() && !is_digit(text.back())) amount.currency = take_back(text, kCurrencies);
    if (!amount.currency.empty()) return true;
  }
  if (amount.negative) return false;
  if (text.starts_with('(') && text.ends_with(')')) {
    text = text.substr(1, text.size() - 2);
    return amount.negative = true;
  }
  amount.negative = !take_front(text, kMinuses).empty() || !take_back(text, kMinuses).empty();
  return amount.negative || !take_front(text, {"+"}).empty();
}

// Through the last digit that belongs to the number, and not one of its unit, as in m3.
std::size_t number_length(std::string_view text) {
  std::size_t length = 0;
  for (std::string_view rest = text; !rest.empty();) {
    if (rest.front() == '.' || rest.front() == ',') {
      rest.remove_prefix(1);
    } else if (is_digit(rest.front())) {
      rest.remove_prefix(1);
      length = text.size() - rest.size();
    } else if (take_front(rest, {"'", "\u2019", "e-", "e+", "e", "E-", "E+", "E"}).empty() &&
               take_front(rest, kSpaces).empty()) {
      break;
    }
  }
  return length;
}

bool has_credible_suffix(const Amount& amount) {
  const std::string_view suffix = amount.suffix;
  if (suffix.empty() || suffix == "%" || amount.power_of_ten() > 0) return true;
  const bool is_range = suffix.starts_with("\u2013");
  if (suffix.size() > kLongestUnit || suffix.find(' ') != std::string_view::npos || is_range) return false;
  if (!is_letter(suffix.front())) return suffix.front() == '%' || static_cast<unsigned char>(suffix.front()) > 127;
  return amount.spaced || amount.number.find_first_of(".,") != std::string_view::npos ||
         std::ranges::count(kUnspacedUnits, suffix) > 0;
}

}  // namespace

std::optional<double> Amount::value(char decimal, int power_of_ten) const {
  // Through the text, so that 1.1M is exactly 1100000.
  const std::optional<double> size =
      power_of_ten == 0 ? parse_number(number, decimal)
                        : parse_number(std::string(number) + 'e' + std::to_string(power_of_ten), decimal);
  return size && negative ? -*size : size;
}

int Amount::power_of_ten() const {
  if (suffix.empty() || !is_letter(suffix.front())) return 0;
  constexpr std::array<std::pair<std::string_view, int>, 17> kMagnitudes{{{"k", 3},
                                                                          {"K", 3},
                                                                          {"thousand", 3},
                                                                          {"m", 6},
                                                                          {"M", 6},
                                                                          {"mn", 6},
                                                                          {"Mn", 6},
                                                                          {"MM", 6},
                                                                          {"million", 6},
                                                                          {"b", 9},
                                                                          {"B", 9},
                                                                          {"bn", 9},
                                                                          {"Bn", 9},
                                                                          {"billion", 9},
                                                                          {"T", 12},
                                                                          {"tn", 12},
                                                                          {"trillion", 12}}};
  const auto* found = std::ranges::find(kMagnitudes, suffix, &std::pair<std::string_view, int>::first);
  return found == kMagnitudes.end() ? 0 : found->second;
}

std::optional<Amount> split_amount(std::string_view cell) {
  Amount amount;
  while (take_decoration(cell, amount)) {
  }
  // A spreadsheet's accounting format writes zero as "$ -".
  if (cell.empty() && amount.negative && !amount.currency.empty()) return Amount{"0", false, amount.currency};
  amount.number = cell.substr(0, number_length(cell));
  amount.suffix = cell.substr(amount.number.size());
  amount.spaced = strip_spaces(amount.suffix);
  if (!is_number(amount.number) || !has_credible_suffix(amount)) return std::nullopt;
  return amount;
}

}  // namespace fusde
