#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <fusde/gan/table/numbers.hpp>
#include <fusde/gan/table/table.hpp>

namespace fusde::cli {

/// What the opening of a file shows about the rest.
struct Layout {
  char separator = ',';
  Index header_line = 0;  ///< 0 if there is no header; the columns are then named 1, 2, ...
  Index first_data_line = 0;
  std::vector<std::string> names;
  std::vector<CellKind> kinds;  ///< Of most of each column's cells that are not gaps.
  DecimalEvidence decimals;
};

/// `wanted` are column names that the user gave, which tell the header from other rows of text.
Layout find_layout(std::string_view opening, std::optional<char> separator, const std::vector<std::string>& wanted);

}  // namespace fusde::cli
