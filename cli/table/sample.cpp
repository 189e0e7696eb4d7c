#include "table/sample.hpp"

#include <algorithm>
#include <map>
#include <tuple>

#include <fusde/core/error.hpp>
#include <fusde/gan/table/numbers.hpp>
#include <fusde/gan/table/table.hpp>
#include <fusde/gan/table/text.hpp>

namespace fusde::cli {
namespace {

constexpr std::size_t kSampleRows = 400;
// Fewer rows above a longer table are facts about it, such as a station's position.
constexpr Index kFewestTableRows = 8;

Index count_kind(const StoredRow& row, CellKind kind) { return std::ranges::count(row.cells, kind, kind_of); }
bool has_number(const StoredRow& row) { return count_kind(row, CellKind::kNumber) > 0; }
bool has_values(const StoredRow& row) { return std::ranges::any_of(row.cells, is_value, kind_of); }

// A header that comes after a blank line or a title begins another table.
std::vector<SampleRows> tables_in(SampleRows rows) {
  std::vector<SampleRows> tables;
  std::size_t begin = 0;
  std::size_t end = 0;  // after the latest row with values
  bool apart = false;
  for (std::size_t i = 0; i < rows.size(); ++i) {
    apart = apart || rows[i].after_blank;
    const Index texts = count_kind(rows[i], CellKind::kText);
    if (has_values(rows[i]) || texts == 0) {
      end = i + 1;
      apart = false;
    } else if (end > begin && apart && texts > 1) {
      tables.push_back(rows.subspan(begin, end - begin));
      begin = end;
    } else {
      apart = true;
    }
  }
  if (end > begin) tables.push_back(rows.subspan(begin, end - begin));
  return tables;
}

// Rather than names with their values, as in "Latitude,52.5".
bool holds_series(SampleRows table) {
  return std::ranges::count_if(table, [](const StoredRow& row) {
           return std::ranges::count_if(row.cells, is_value, kind_of) > 1 || is_value(kind_of(row.cells.front()));
         }) >= kFewestTableRows;
}

bool splits_into_numbers(SampleRows rows) {
  const SampleRows later = later_rows(first_table(rows));
  return !later.empty() && usual_width(later) > 1 && std::ranges::any_of(later, has_number);
}

bool has_header_of_its_width(SampleRows rows) {
  const std::size_t width = usual_width(later_rows(rows));
  return std::ranges::any_of(rows.first((rows.size() + 1) / 2),
                             [&](const StoredRow& row) { return row.cells.size() == width && !has_values(row); });
}

// Spaces also occur inside the cells of a file with commas, and inside those of a lone column: 1 234, or 12 kg.
bool is_separated_by_spaces(std::string_view opening) {
  const std::vector<StoredRow> words = sample_rows(opening, {.separator = ' ', .aligned = true});
  if (!splits_into_numbers(words)) return false;
  const std::vector<StoredRow> by_commas = sample_rows(opening, {});
  if (splits_into_numbers(by_commas) && has_header_of_its_width(first_table(by_commas))) return false;
  const SampleRows table = first_table(words);
  const auto has_bare_comma = [](const StoredRow& row) {
    return std::ranges::any_of(row.cells, [](const std::string& word) {
      return word.find(',') != std::string::npos && (word.back() == ',' || kind_of(word) != CellKind::kNumber);
    });
  };
  if (2 * std::ranges::count_if(later_rows(table), has_bare_comma) > std::ssize(later_rows(table))) return false;
  const auto is_one_value = [](const StoredRow& row) { return is_value(kind_of(join(row.cells, " "))); };
  const auto has_numbers_only = [](const StoredRow& row) { return std::ranges::all_of(row.cells, is_number); };
  return !std::ranges::all_of(later_rows(table), is_one_value) ||
         (std::ranges::all_of(later_rows(table), has_numbers_only) &&
          table.front().cells.size() == usual_width(later_rows(table)));
}

// A single space before each cell, so that two in a row are a gap, or else runs of spaces.
Splitting splitting_at_spaces(std::string_view opening) {
  Splitting aligned{.separator = ' ', .aligned = true};
  const std::vector<StoredRow> words = sample_rows(opening, aligned);
  const SampleRows table = first_table(words);
  if (table.empty()) return aligned;
  const std::size_t width = usual_width(later_rows(table));
  std::map<Index, std::string> lines;
  for (StoredRow& row : sample_rows(opening, {.separator = kWholeLines}))
    lines[row.line] = std::move(row.cells.front());

  std::vector<std::string_view> data;
  std::size_t most_words = 0;
  for (const StoredRow& row : table.subspan(table.size() / 4)) {
    if (!has_number(row) || row.cells.size() > width + 3 || lines[row.line].starts_with('#')) continue;
    data.push_back(lines[row.line]);
    most_words = std::max(most_words, row.cells.size());
  }
  const auto has_single_spaces = [&](std::string_view line) {
    return std::ranges::count(line, ' ') + 1 == static_cast<Index>(most_words);
  };
  const auto has_gap = [](std::string_view line) {
    return line.find("  ") != std::string::npos || line.ends_with(' ');
  };
  if (std::ranges::all_of(data, has_single_spaces) && std::ranges::any_of(data, has_gap)) return {.separator = ' '};
  aligned.extents = find_extents(data);
  return aligned;
}

}  // namespace

std::vector<StoredRow> sample_rows(std::string_view opening, const Splitting& splitting) {
  std::vector<StoredRow> rows;
  split_rows(opening, splitting, [&](const Row& row) {
    rows.emplace_back(row);
    return rows.size() < kSampleRows;
  });
  return rows;
}

Index count_wanted(const StoredRow& row, const std::vector<std::string>& wanted) {
  return std::ranges::count_if(wanted, [&](const std::string& name) {
    return std::ranges::any_of(row.cells, [&](const std::string& cell) { return same_name(cell, name); });
  });
}

SampleRows first_table(SampleRows rows, const std::vector<std::string>& wanted) {
  const std::vector<SampleRows> tables = tables_in(rows);
  if (tables.empty()) return rows;
  return *std::ranges::max_element(tables, {}, [&](SampleRows table) {
    const bool is_series = holds_series(table);
    Index matches = 0;
    for (auto row = table.begin(); is_series && row != table.end() && !has_number(*row); ++row)
      matches = std::max(matches, count_wanted(*row, wanted));
    return std::tuple(is_series, matches, is_series ? 0 : table.size());
  });
}

std::size_t usual_width(SampleRows rows) {
  std::map<std::size_t, std::size_t, std::greater<>> counts;
  for (const StoredRow& row : rows) ++counts[row.cells.size()];
  return std::ranges::max_element(counts, {}, [](const auto& entry) { return entry.second; })->first;
}

// Commas are tried last, since they occur inside numbers.
Splitting find_splitting(std::string_view opening, std::optional<char> separator) {
  if (separator) return separator == ' ' ? splitting_at_spaces(opening) : Splitting{.separator = *separator};
  for (const char candidate : {'\t', ';', '|'}) {
    if (splits_into_numbers(sample_rows(opening, {.separator = candidate}))) return {.separator = candidate};
  }
  return is_separated_by_spaces(opening) ? splitting_at_spaces(opening) : Splitting();
}

}  // namespace fusde::cli
