// Tables with a series in each row, and the times across the top.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include <fusde/gan/table/reader.hpp>

namespace fusde {

/// Without what programs add to a time to make it a name, as in R's X2020.01.31 or the World Bank's 1960 [YR1960].
std::string_view time_in_name(std::string_view name);

/// The columns of times, unless the table is not wide or the options show that its columns are channels.
std::vector<std::size_t> wide_columns(const Table& table, const TableOptions& options);

/// The same data with a row for each cell of `wide`. The columns are path (unless the options name an id), time, the
/// channel, and those that the options name. But if the options' channels name rows, those become the columns.
/// Otherwise the one channel is "value", or with `may_name_channel`, whatever the options call it.
Table lengthened(const Table& table, const std::vector<std::size_t>& wide, const TableOptions& options,
                 bool may_name_channel, std::vector<std::string>& notes);

/// What `lengthened` reads of each column.
std::vector<ColumnNeed> wide_needs(const Table& table, const std::vector<std::size_t>& wide,
                                   const TableOptions& options);

}  // namespace fusde
