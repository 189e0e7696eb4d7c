#pragma once

#include <algorithm>
#include <array>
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

}  // namespace fusde
