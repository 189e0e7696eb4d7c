#pragma once

#include <iosfwd>
#include <string>

#include <fusde/gan/records.hpp>

#include "data_options.hpp"

namespace fusde::cli {

/// Tidy.
Records read_records(const DataOptions& options);
LoadedData load_data(DataOptions options);
/// The same, but refuses long series that have not been cut into paths.
LoadedData load_paths(const DataOptions& options);

void print_summary(std::ostream& out, const LoadedData& loaded);
std::string summary_json(const LoadedData& loaded);

}  // namespace fusde::cli
