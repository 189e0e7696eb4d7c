// Parquet and Arrow files. Only a build with FUSDE_PARQUET has these.
#pragma once

#include <filesystem>

#include <fusde/gan/table/reader.hpp>

namespace fusde::cli {

void add_parquet_table(const std::filesystem::path& file, TableReader& reader);
/// The IPC file format, which is also called Feather.
void add_arrow_table(const std::filesystem::path& file, TableReader& reader);

}  // namespace fusde::cli
