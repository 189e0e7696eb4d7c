// From files to paths.
#include "data_input.hpp"

#include <fusde/core/error.hpp>
#include <fusde/core/npy.hpp>
#include <fusde/gan/table/text.hpp>

#include "arrow_files.hpp"
#include "table/csv_table.hpp"

namespace fusde::cli {
namespace {

void add_file(const std::filesystem::path& file, const DataOptions& options, TableReader& reader) {
  const std::string extension = lowercase(file.extension().string());
  if (extension == ".npy") return reader.add(read_npy(file));
#ifdef FUSDE_HAS_PARQUET
  if (extension == ".parquet" || extension == ".pq") return add_parquet_table(file, reader);
  if (extension == ".arrow" || extension == ".feather" || extension == ".ipc") return add_arrow_table(file, reader);
#endif
  add_csv_table(file, options.separator, options.decimal, reader);
}

}  // namespace

void add_files(const DataOptions& options, TableReader& reader) {
  for (const std::filesystem::path& file : options.files) {
    try {
      add_file(file, options, reader);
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
