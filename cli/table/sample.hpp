// The first rows of a file, which show how to read the rest.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "table/csv_rows.hpp"

namespace fusde::cli {

using SampleRows = std::span<const StoredRow>;

std::vector<StoredRow> sample_rows(std::string_view opening, const Splitting& splitting);

/// With its titles, but without the tables and notes below it. Of several, one that has the `wanted` names comes first.
SampleRows first_table(SampleRows rows, const std::vector<std::string>& wanted = {});

/// Titles come first, so these are the rows to go by.
inline SampleRows later_rows(SampleRows rows) { return rows.subspan(rows.size() / 2); }

/// The commonest number of cells, and the wider on a tie.
std::size_t usual_width(SampleRows rows);

/// How many of the `wanted` names are among the cells.
Index count_wanted(const StoredRow& row, const std::vector<std::string>& wanted);

Splitting find_splitting(std::string_view opening, std::optional<char> separator);

}  // namespace fusde::cli
