#pragma once

#include <string>
#include <vector>

#include "data_options.hpp"

namespace fusde::cli {

/// The rows that share a label and an id, or one path of a .npy file.
struct Record {
  std::string file;
  std::string label;
  std::string id;
  std::vector<double> times;   ///< Empty if there is no time column.
  std::vector<double> values;  ///< [rows, channels]
};

struct Records {
  std::vector<std::string> channels;
  std::vector<Record> records;  ///< Each in time order.
  bool are_paths = false;       ///< Whether each is a whole path, from an id or an array, or a long series.
  std::vector<std::string> notes;
};

Records read_records(const DataOptions& options);

/// Appends one file's records, in the file's own order.
void read_csv_records(const std::filesystem::path& file, const DataOptions& options, Records& into);

}  // namespace fusde::cli
