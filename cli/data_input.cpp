// From files to paths.
#include "data_input.hpp"

#include <fusde/core/error.hpp>
#include <fusde/core/npy.hpp>
#include <fusde/gan/table/text.hpp>

#include "table/csv_table.hpp"

namespace fusde::cli {

void add_files(const DataOptions& options, TableReader& reader) {
  for (const std::filesystem::path& file : options.files) {
    try {
      if (lowercase(file.extension().string()) == ".npy") {
        reader.add(read_npy(file));
      } else {
        add_csv_table(file, options.separator, options.decimal, reader);
      }
    } catch (const TableError& error) {
      throw FileError(error.what());
    } catch (const std::invalid_argument& error) {
      throw FileError(message(file.string(), ": ", error.what()));
    }
  }
}

LoadedData load_data(const DataOptions& options, std::optional<Precedent> precedent) try {
  TableReader reader(options.table, std::move(precedent));
  add_files(options, reader);
  return std::move(reader).paths();
} catch (const TableError& error) {
  throw FileError(error.what());
}

LoadedData load_paths(const DataOptions& options, std::optional<Precedent> precedent) {
  LoadedData loaded = load_data(options, std::move(precedent));
  loaded.require_paths();
  return loaded;
}

}  // namespace fusde::cli
