#pragma once

#include <string>
#include <string_view>

namespace fusde {

inline bool is_digit(char c) { return c >= '0' && c <= '9'; }
inline bool is_letter(char c) { return (c | 32) >= 'a' && (c | 32) <= 'z'; }

inline std::string_view trimmed(std::string_view text) {
  while (!text.empty() && (text.front() == ' ' || text.front() == '\t')) text.remove_prefix(1);
  while (!text.empty() && (text.back() == ' ' || text.back() == '\t')) text.remove_suffix(1);
  return text;
}

/// Of the ASCII letters.
inline std::string lowercase(std::string_view text) {
  std::string result(text);
  for (char& c : result) {
    if (c >= 'A' && c <= 'Z') c = static_cast<char>(c - 'A' + 'a');
  }
  return result;
}

/// Columns are named whatever their case or padding.
inline bool same_name(std::string_view a, std::string_view b) { return lowercase(trimmed(a)) == lowercase(trimmed(b)); }

/// For a message.
inline std::string quoted_cell(std::string_view cell) {
  constexpr std::size_t kShown = 60;
  return std::string("'").append(cell.substr(0, kShown)).append(cell.size() > kShown ? "...'" : "'");
}

}  // namespace fusde
