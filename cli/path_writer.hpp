#pragma once

#include <filesystem>
#include <functional>
#include <string>
#include <vector>

#include <fusde/sde/brownian_interval.hpp>

namespace fusde::cli {

struct PathSource {
  std::vector<std::string> channels;
  std::vector<double> times;
  std::vector<std::string> label_names;
  std::function<Array(PathRange)> values;               ///< Float32, [paths, points, channels].
  std::function<std::vector<Index>(PathRange)> labels;  ///< Used if there are label names.
  Index chunk;                                          ///< Paths at a time.
  bool writes = true;  ///< Otherwise it only asks for the values, as a team's other members must.
};

/// Writes a .npy or a .csv file a chunk at a time, so memory does not grow with the number of paths.
void write_paths(const std::filesystem::path& file, PathRange paths, const PathSource& source);

/// Quoted where needed, and marked as text where a spreadsheet would take it for a formula.
std::string csv_cell(const std::string& text);

}  // namespace fusde::cli
