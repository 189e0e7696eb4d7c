// Which columns are channels, and their values.
#pragma once

#include <string>
#include <vector>

#include "time_columns.hpp"

namespace fusde {

/// The unclaimed columns of numbers, except those that only count the rows or repeat the time. What is left out goes
/// into `notes`. Converts the columns that it looks at to numbers.
std::vector<std::size_t> evident_channels(Table& table, const std::vector<bool>& claimed, const RowSeries& series,
                                          const std::vector<double>& times, std::vector<std::string>& notes);

/// Converts the columns to numbers, with a note of the currencies and units that their cells had.
void convert_with_note(Table& table, const std::vector<std::size_t>& columns, std::vector<std::string>& notes);

/// Each cell's position in `texts`, or NaN for a gap. New texts are appended, or if `closed` refused.
std::vector<double> category_codes(const Table& table, std::size_t column, std::vector<std::string>& texts,
                                   bool closed);

/// Renumbers the codes in the order of their texts, so that they do not depend on the order of rows or files.
void sort_categories(Records& records);

}  // namespace fusde
