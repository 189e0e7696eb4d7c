#pragma once

#include "data_options.hpp"

namespace fusde::cli {

/// Appends one file's records, in the file's own order.
void read_csv_records(const std::filesystem::path& file, const DataOptions& options, Records& into);

}  // namespace fusde::cli
