#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include <fusde/gan/records.hpp>

#include "table/dates.hpp"

namespace fusde::cli {

struct DataOptions {
  std::vector<std::filesystem::path> files;
  std::vector<std::string> channels;
  std::vector<std::string> time;  ///< "none" for the file's own order.
  std::optional<std::string> label;
  std::optional<std::string> id;
  std::optional<Index> window;
  std::optional<Index> stride;
  RowClock clock = RowClock::kAuto;
  std::vector<double> missing;
  std::optional<char> separator;
  std::optional<char> decimal;
  DateOrder date_order = DateOrder::kAuto;
  std::optional<std::string> split_at;
  Index context = 0;
  std::vector<std::string> conditions;
};

}  // namespace fusde::cli
