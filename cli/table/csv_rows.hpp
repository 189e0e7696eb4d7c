#pragma once

#include <filesystem>
#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <fusde/core/array.hpp>

#include "table/aligned_columns.hpp"

namespace fusde::cli {

inline constexpr Index kMaxTextBytes = Index{16} << 30;
inline constexpr Index kMaxRowBytes = Index{16} << 20;

/// As a separator, makes each line one cell, just as it is.
inline constexpr char kWholeLines = '\0';

/// How a line divides into cells.
struct Splitting {
  char separator = ',';
  bool aligned = false;  ///< At runs of spaces.
  std::vector<Extent> extents;
};

struct Row {
  Index line = 0;  ///< On which it starts.
  bool after_blank = false;
  std::span<const std::string_view> cells;
};

/// A row that outlives the reading of it.
struct StoredRow {
  Index line;
  bool after_blank;
  std::vector<std::string> cells;

  explicit StoredRow(const Row& row)
      : line(row.line), after_blank(row.after_blank), cells(row.cells.begin(), row.cells.end()) {}
  std::vector<std::string_view> views() const { return {cells.begin(), cells.end()}; }
};

/// Gets each row that has any text, and returns whether to go on.
using RowHandler = std::function<bool(const Row&)>;

/// A line of dashes, as under a header.
bool is_rule(std::span<const std::string_view> cells);

/// The first megabyte of a file, gzipped or not, in whole lines.
std::string read_opening(const std::filesystem::path& file);

/// Forgives stray quotes, since the separator may be a wrong guess.
void split_rows(std::string_view text, const Splitting& splitting, const RowHandler& handle);

/// The whole file. Throws FileError, with the line, if it is malformed.
void read_rows(const std::filesystem::path& file, const Splitting& splitting, const RowHandler& handle);

}  // namespace fusde::cli
