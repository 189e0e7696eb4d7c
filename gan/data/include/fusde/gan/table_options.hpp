#pragma once

#include <array>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <fusde/core/array.hpp>

namespace fusde {

/// For dates that do not start with a four-digit year or name their month.
enum class DateOrder { kAuto, kDayFirst, kMonthFirst, kYearFirst };
inline constexpr std::array<std::string_view, 4> kDateOrderNames{"auto", "day-first", "month-first", "year-first"};

/// Whether rows count as equal steps or lie at their own times. kAuto is kRows for windows and kTime for panels. kTime
/// takes nearly equal steps, such as months, as equal, and kExact does not.
enum class RowClock { kAuto, kRows, kTime, kExact };
inline constexpr std::array<std::string_view, 4> kRowClockNames{"auto", "rows", "time", "exact"};

/// How rows become paths. What is left empty is worked out from the table.
struct TableOptions {
  std::vector<std::string> channels;
  std::vector<std::string> time;    ///< "none" for the table's own order.
  std::vector<std::string> labels;  ///< A path's label is these columns' texts, with commas between.
  std::optional<std::string> id;
  std::vector<std::string> conditions;  ///< Columns whose value at a path's start is a condition.
  std::optional<Index> window;
  std::optional<Index> stride;
  Index context = 0;  ///< Rows before each window, or at the start of each path, that are its history.
  RowClock clock = RowClock::kAuto;
  std::optional<std::vector<double>> missing;  ///< Numbers that stand for a gap.
  DateOrder date_order = DateOrder::kAuto;
  std::optional<std::string> split_at;  ///< The data from this time on is held out.
  std::vector<std::string> gap_texts;   ///< Texts that stand for a gap, beside the usual ones.
};

/// What a model remembers of the table that it was trained on, to read later ones alike.
struct Reading {
  /// With the columns spelt as the table spelt them, and the sentinels that were found.
  TableOptions options;
  /// For each channel, the texts that its codes 0, 1, ... stand for. Empty for a channel of numbers, or for them all.
  std::vector<std::vector<std::string>> categories;
};

}  // namespace fusde
