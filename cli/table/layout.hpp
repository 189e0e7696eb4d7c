#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <fusde/gan/table/numbers.hpp>
#include <fusde/gan/table/table.hpp>

#include "table/csv_rows.hpp"

namespace fusde::cli {

/// What the opening of a file shows about the rest.
struct Layout {
  Splitting splitting;
  /// The rows that gave the names. Without any, the columns are named 1, 2, ...
  std::vector<StoredRow> header;
  Index first_data_line = 0;
  std::vector<std::string> names;
  std::vector<CellKind> kinds;  ///< Of most of each column's cells that are not gaps.
  bool has_row_names = false;   ///< In the first column.
  bool is_double_spaced = false;
  DecimalEvidence decimals;
};

/// `wanted` are column names that the user gave, which tell the header from other rows of text.
Layout find_layout(std::string_view opening, std::optional<char> separator, const std::vector<std::string>& wanted,
                   const std::vector<std::string>& gap_texts);

}  // namespace fusde::cli
