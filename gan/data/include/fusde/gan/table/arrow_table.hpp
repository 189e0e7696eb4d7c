// Tables from any library that has the Arrow C stream interface.
#pragma once

#include <fusde/gan/table/reader.hpp>

struct ArrowArrayStream;

namespace fusde {

/// Reads the stream to its end, and gives the columns that the reader needs. A stream that is not of records is one
/// column.
Table read_arrow_table(ArrowArrayStream& stream, const TableReader& reader);

}  // namespace fusde
