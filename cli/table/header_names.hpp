#pragma once

#include <string>
#include <vector>

#include "table/layout.hpp"
#include "table/sample.hpp"

namespace fusde::cli {

/// Sets the layout's header, names and row names from its kinds. `above` are the rows before the `data`, and `best` is
/// the one among them that is most like a header, if any is.
void name_columns(Layout& layout, SampleRows above, const StoredRow* best, SampleRows data,
                  const std::vector<std::string>& wanted);

/// Whether the first column could name the rows: it is text or times, or numbers that are whole or run one way.
bool could_name_rows(SampleRows data);

}  // namespace fusde::cli
