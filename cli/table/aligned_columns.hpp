// Lines whose cells are set apart by runs of spaces.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace fusde::cli {

/// Where a column's cells lie on a line, in characters.
struct Extent {
  std::size_t begin = 0;
  std::size_t end = 0;
};

/// The columns of some lines of data. Empty if the lines are not aligned.
std::vector<Extent> find_extents(std::span<const std::string_view> lines);

/// Without extents, each word is a cell. With them, a cell may be empty or hold spaces. The cells are views of the
/// line.
void split_aligned(std::string_view line, std::span<const Extent> extents, std::vector<std::string_view>& cells);

}  // namespace fusde::cli
