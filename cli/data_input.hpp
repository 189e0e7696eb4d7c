#pragma once

#include <iosfwd>
#include <string>
#include <vector>

#include <fusde/gan/dataset.hpp>

#include "data_options.hpp"

namespace fusde::cli {

/// Over all rows, in time order and the file's units. NaN where a channel has no values.
struct ChannelSummary {
  std::string name;
  Index missing;
  double first;
  double last;
  double mean;
};

struct LoadedData {
  Dataset data;
  Split split;
  bool uncut = false;  ///< The paths are whole long series, since there was no --window.
  Index rows = 0;
  std::vector<ChannelSummary> channels;
  std::vector<std::string> notes;  ///< Everything that was guessed or left out.
};

LoadedData load_data(const DataOptions& options);
/// The same, but refuses long series that have not been cut into paths.
LoadedData load_paths(const DataOptions& options);

void print_summary(std::ostream& out, const LoadedData& loaded);
std::string summary_json(const LoadedData& loaded);

}  // namespace fusde::cli
