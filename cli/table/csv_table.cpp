#include "table/csv_table.hpp"

#include <algorithm>
#include <utility>

#include <fusde/core/error.hpp>
#include <fusde/gan/table/text.hpp>

#include "table/csv_rows.hpp"
#include "table/layout.hpp"

namespace fusde::cli {
namespace {

bool says_total(std::string_view cell) {
  if (cell.size() < 3 || cell.size() > 12 || cell.front() < 'A') return false;
  const std::string word = lowercase(cell.substr(0, cell.find(':')));
  return word == "total" || word == "totals" || word == "grand total" || word == "sum" || word == "average";
}

void drop_last_row(Table& table) {
  table.lines.pop_back();
  for (Column& column : table.columns) {
    if (column.text.empty()) continue;
    column.text.pop_back();
    column.text.resize(column.text.rfind('\0') + 1);
  }
}

// Returns the lines that are not data.
std::vector<Index> read_cells(const std::filesystem::path& file, const Layout& layout,
                              const std::vector<ColumnNeed>& needs, Table& table) {
  std::vector<std::size_t> kept;
  std::size_t fewest_cells = 0;
  for (std::size_t i = 0; i < needs.size(); ++i) {
    if (needs[i] == ColumnNeed::kNothing) continue;
    kept.push_back(i);
    // Rows may end before a column that is mostly empty.
    if (layout.kinds[i] != CellKind::kGap) fewest_cells = i + 1;
  }
  const std::size_t width = layout.names.size();
  std::vector<Index> skipped;
  Index totals = 0;
  bool ends_with_total = false;
  read_rows(file, layout.separator, [&](Index line, std::span<const std::string_view> cells) {
    if (line == layout.header_line) return;
    const bool is_remark = cells.size() < width && std::ranges::all_of(cells, [](std::string_view cell) {
                             return kind_of(cell) == CellKind::kText;
                           });
    if (line < layout.first_data_line || is_remark) return skipped.push_back(line);
    const bool overflows = cells.size() > width && !std::ranges::all_of(cells.subspan(width), &std::string_view::empty);
    if (cells.size() < fewest_cells || overflows) {
      throw FileError(message(file.string(), ", line ", line, ": the row has ", cells.size(),
                              " cells, and the table has ", width, " columns"));
    }
    for (const std::size_t column : kept)
      (table.columns[column].text += column < cells.size() ? cells[column] : std::string_view()) += '\0';
    table.lines.push_back(line);
    ends_with_total = std::ranges::any_of(cells, says_total);
    totals += ends_with_total ? 1 : 0;
  });
  if (ends_with_total && totals == 1) {
    skipped.push_back(table.lines.back());
    drop_last_row(table);
  }
  table.rows = std::ssize(table.lines);
  return skipped;
}

}  // namespace

void add_csv_table(const std::filesystem::path& file, std::optional<char> separator, std::optional<char> decimal,
                   TableReader& reader) {
  std::vector<std::string> wanted = reader.expected_names();
  std::erase_if(wanted, is_number);  // the names of a file with no header
  const Layout layout = find_layout(read_opening(file), separator, wanted);
  Table table{.source = file.string(), .decimals = {decimal, layout.decimals.verdict(), layout.separator == ';'}};
  for (std::size_t i = 0; i < layout.names.size(); ++i) table.columns.push_back({layout.names[i], layout.kinds[i]});

  const std::vector<Index> skipped = read_cells(file, layout, reader.needs(table), table);
  if (!skipped.empty()) {
    constexpr std::size_t kListed = 8;
    reader.note(message(table.source, ": skipped ", skipped.size() == 1 ? "line " : "lines ",
                        join(std::span(skipped).first(std::min(skipped.size(), kListed))),
                        skipped.size() > kListed ? message(" and ", skipped.size() - kListed, " more") : "",
                        " as titles, remarks or totals"));
  }
  if (layout.header_line == 0)
    reader.note(message(table.source, ": there is no header, so the columns are named 1, 2, ..."));
  reader.add(std::move(table));
}

}  // namespace fusde::cli
