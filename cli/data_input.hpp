#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include <fusde/gan/table/reader.hpp>

namespace fusde::cli {

struct DataOptions {
  std::vector<std::filesystem::path> files;
  TableOptions table;
  std::optional<char> separator;
  std::optional<char> decimal;
};

/// Throws FileError, with the file's name, if one is refused.
void add_files(const DataOptions& options, TableReader& reader);

LoadedData load_data(const DataOptions& options, std::optional<Precedent> precedent = {});
/// The same, but refuses long series that have not been cut into paths.
LoadedData load_paths(const DataOptions& options, std::optional<Precedent> precedent = {});

}  // namespace fusde::cli
