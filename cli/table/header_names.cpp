#include "table/header_names.hpp"

#include <algorithm>
#include <cmath>
#include <functional>

#include <fusde/gan/table/header.hpp>
#include <fusde/gan/table/text.hpp>

namespace fusde::cli {
namespace {

using Texts = std::vector<std::string>;

// The rows of names that adjoin the best one.
SampleRows levels_around(SampleRows above, const StoredRow* best) {
  const auto is_level = [&](const StoredRow& row) {
    return row.cells.size() == best->cells.size() && !is_rule(row.views()) &&
           (&row > best || std::ranges::none_of(row.cells, is_value, kind_of));
  };
  auto begin = above.begin() + (best - above.data());
  auto end = begin + 1;
  while (begin != above.begin() && !begin->after_blank && is_level(*(begin - 1))) --begin;
  while (end != above.end() && !end->after_blank && is_level(*end)) ++end;
  return {begin, end};
}

// Under a header of several levels, pandas gives the index's names a row of their own.
std::size_t index_names_in(SampleRows levels) {
  if (levels.size() < 3) return 0;
  const Texts& last = levels.back().cells;
  const auto blank = std::ranges::find(last, "");
  return blank != last.end() && std::all_of(blank, last.end(), std::mem_fn(&std::string::empty)) ? blank - last.begin()
                                                                                                 : 0;
}

Texts names_from_levels(SampleRows rows, std::size_t preferred, const Texts& wanted) {
  const std::size_t index_names = index_names_in(rows);
  Texts names = rows[preferred].cells;
  for (std::size_t i = 0; i < index_names; ++i) {
    const bool is_wanted =
        std::ranges::any_of(wanted, [&](const std::string& name) { return same_name(name, names[i]); });
    if (!is_wanted) names[i] = rows.back().cells[i];
  }
  std::vector<std::size_t> columns;
  std::vector<Texts> levels(rows.size());
  for (std::size_t i = index_names; i < names.size(); ++i) {
    bool named_below = false;
    if (std::ranges::all_of(rows, [&](const StoredRow& row) { return row.cells[i].empty(); })) continue;
    for (std::size_t level = rows.size(); level-- > 0;) {
      // A merged cell has its text only in its first column.
      const std::string& cell = rows[level].cells[i];
      levels[level].push_back(cell.empty() && named_below && !columns.empty() ? levels[level].back() : cell);
      named_below = named_below || !cell.empty();
    }
    columns.push_back(i);
  }
  const Texts joined = joined_names(levels, preferred);
  for (std::size_t i = 0; i < columns.size(); ++i) {
    std::string& name = names[columns[i]] = joined[i];
    for (auto level = levels.rbegin(); name.empty() && level != levels.rend(); ++level) name = (*level)[i];
  }
  return names;
}

}  // namespace

bool could_name_rows(SampleRows data) {
  std::vector<double> numbers;
  for (const StoredRow& row : data) {
    if (row.cells.front().empty()) return false;
    if (const std::optional<double> number = parse_number(row.cells.front(), '.')) numbers.push_back(*number);
  }
  return std::ranges::all_of(numbers, [](double number) { return number == std::floor(number); }) ||
         std::ranges::is_sorted(numbers) || std::ranges::is_sorted(numbers, std::greater());
}

void name_columns(Layout& layout, SampleRows above, const StoredRow* best, SampleRows data, const Texts& wanted) {
  const std::vector<CellKind>& kinds = layout.kinds;
  Texts& names = layout.names;
  if (best != nullptr) {
    const SampleRows levels = levels_around(above, best);
    names = names_from_levels(levels, best - levels.data(), wanted);
    const bool all_are_used = names != best->cells;
    layout.header = all_are_used ? std::vector(levels.begin(), levels.end()) : std::vector{*best};
    if (names.size() + 1 == kinds.size() && kinds.back() != CellKind::kGap) {
      // The space inside a date and time has split them under their one name. Otherwise, R gives row names none.
      const auto split = std::ranges::adjacent_find(
          kinds, [](CellKind a, CellKind b) { return a == CellKind::kDate && b == CellKind::kTimeOfDay; });
      const bool is_split = layout.splitting.separator == ' ' && split != kinds.end();
      names.insert(names.begin() + (is_split ? split - kinds.begin() + 1 : 0), "");
    }
    layout.has_row_names = names.front().empty() && kinds.size() > 1 && could_name_rows(data);
  }
  names.resize(kinds.size());
  for (std::size_t i = 0; i < names.size(); ++i) {
    if (names[i].empty()) names[i] = std::to_string(i + 1);
  }
}

}  // namespace fusde::cli
