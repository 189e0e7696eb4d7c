#pragma once

#include <algorithm>
#include <array>
#include <charconv>
#include <string>
#include <string_view>

#include <fusde/core/error.hpp>

namespace fusde {

/// The enumerator whose position in `names` holds `name`. `kind` says what it is, for the error.
template <class Enum, std::size_t kCount>
Enum parse_name(const char* kind, const std::array<std::string_view, kCount>& names, std::string_view name) {
  const auto found = std::find(names.begin(), names.end(), name);
  if (found == names.end()) {
    throw std::invalid_argument(message("unknown ", kind, " '", name, "'; the choices are ", join(names)));
  }
  return static_cast<Enum>(found - names.begin());
}

template <class Enum, std::size_t kCount>
std::string name_of(const std::array<std::string_view, kCount>& names, Enum value) {
  return std::string(names.at(static_cast<std::size_t>(value)));
}

/// Text from a file, with the control characters that a terminal would act on replaced.
inline std::string printable(std::string_view text) {
  std::string result(text);
  std::ranges::replace_if(
      result, [](unsigned char c) { return (c < ' ' && c != '\n') || c == 0x7F; }, '?');
  return result;
}

/// The fewest digits that read back as the same number.
template <class Number>
std::string shortest_text(Number value) {
  std::array<char, 32> text{};
  return {text.data(), std::to_chars(text.data(), text.data() + text.size(), value).ptr};
}

}  // namespace fusde
