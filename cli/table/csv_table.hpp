#pragma once

#include <filesystem>
#include <optional>

#include <fusde/gan/table/reader.hpp>

namespace fusde::cli {

/// Gives the reader the columns that it needs of a CSV file, with notes of the lines that are not data.
void add_csv_table(const std::filesystem::path& file, std::optional<char> separator, std::optional<char> decimal,
                   TableReader& reader);

}  // namespace fusde::cli
