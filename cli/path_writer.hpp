#pragma once

#include <filesystem>
#include <functional>
#include <string>
#include <vector>

#include <fusde/sde/brownian_interval.hpp>

namespace fusde::cli {

/// Columns of a CSV file that have one cell for each path.
struct PathColumns {
  std::vector<std::string> names;
  std::function<std::vector<std::string>(PathRange)> cells;  ///< [paths, names]
};

struct PathSource {
  std::vector<std::string> channels;
  std::vector<std::vector<std::string>> categories;  ///< As in Reading.
  std::vector<double> times;
  std::vector<PathColumns> columns;
  DType dtype = DType::kFloat32;
  std::function<Array(PathRange)> values;  ///< [paths, points, channels]
  bool may_end = false;                    ///< Whether NaN is a path's end, and not an overflow.
  Index chunk;                             ///< Paths at a time.
  bool writes = true;                      ///< Otherwise it only asks for the values, as a team's other members must.
};

/// Writes a .npy or a .csv file a chunk at a time, so memory does not grow with the number of paths.
void write_paths(const std::filesystem::path& file, PathRange paths, const PathSource& source);

/// Quoted where needed, and marked as text where a spreadsheet would take it for a formula.
std::string csv_cell(const std::string& text);

}  // namespace fusde::cli
