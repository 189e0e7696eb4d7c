#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include <fusde/core/array.hpp>

#include "table/dates.hpp"

namespace fusde::cli {

/// Whether rows count as equal steps or lie at their own times. kAuto is kRows for windows and kTime for panels.
enum class RowClock { kAuto, kRows, kTime };
inline constexpr std::array<std::string_view, 3> kRowClockNames{"auto", "rows", "time"};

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
};

}  // namespace fusde::cli
