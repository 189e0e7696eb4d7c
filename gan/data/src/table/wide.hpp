// Tables with a series in each row, and the times across the top.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include <fusde/gan/table/table.hpp>

namespace fusde {

/// Without what programs add to a time to make it a name, as in R's X2020.01.31 or the World Bank's 1960 [YR1960].
std::string_view time_in_name(std::string_view name);

/// The columns of times, unless the table is not wide or the options show that its columns are channels.
std::vector<std::size_t> wide_columns(const Table& table, const TableOptions& options);

/// The same data with a row for each cell of `wide`. The columns are path (unless the options name an id), time, the
/// channel, and those that the options name.
Table lengthened(const Table& table, const std::vector<std::size_t>& wide, const TableOptions& options,
                 std::vector<std::string>& notes);

/// The columns other than times that `lengthened` reads, as text.
std::vector<std::size_t> columns_beside_times(const Table& table, const TableOptions& options);

}  // namespace fusde
