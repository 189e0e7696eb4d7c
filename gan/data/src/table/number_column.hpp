// A column of text as numbers. The whole column settles its decimal mark and what its suffixes mean.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include <fusde/gan/table/table.hpp>

namespace fusde {

/// The mark that a column's cells so far call for, if any does.
std::optional<char> evident_decimal_mark(const Table& table, std::size_t column);

/// Fills in the rows of `values` that the column holds as text. Returns their currency or unit, if they have one.
std::string parse_numbers(const Table& table, std::size_t column, std::vector<double>& values);

}  // namespace fusde
