#pragma once

#include <string>

#include <nlohmann/json.hpp>

#include <fusde/core/error.hpp>

namespace fusde {

/// A header's numbers are all sizes. One too large for an integer would be read as a float, and converting that back is
/// undefined.
inline nlohmann::json parse_header_json(const std::string& text) {
  return nlohmann::json::parse(text, [](int /*depth*/, nlohmann::json::parse_event_t /*event*/, nlohmann::json& item) {
    require(!item.is_number_float(), "the header has a size that is not a 64-bit whole number");
    return true;
  });
}

}  // namespace fusde
