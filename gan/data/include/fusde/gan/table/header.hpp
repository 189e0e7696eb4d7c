// What the names of a table's columns say, in a file's header or a data frame's.
#pragma once

#include <span>
#include <string>
#include <vector>

namespace fusde {

/// One name for each column, from a header of several levels that each have a text for every column. The `preferred`
/// level is enough if it tells the columns apart. Otherwise the levels that help are joined, as in Close_AAPL.
std::vector<std::string> joined_names(std::span<const std::vector<std::string>> levels, std::size_t preferred = 0);

/// In a wide table, the columns that are named by dates, years or times of day. Empty for any other table.
std::vector<std::size_t> columns_named_by_times(std::span<const std::string> names);

}  // namespace fusde
