#include "table/csv_table.hpp"

#include <algorithm>
#include <utility>

#include <fusde/core/error.hpp>
#include <fusde/gan/table/text.hpp>

#include "table/csv_rows.hpp"
#include "table/layout.hpp"
#include "table/table_body.hpp"

namespace fusde::cli {
namespace {

// A little too many is better than too few, since memory that is never written costs nothing.
Index expected_rows(const std::filesystem::path& file, std::string_view opening, Index columns) {
  std::error_code unknown_size;
  const auto bytes = static_cast<Index>(std::filesystem::file_size(file, unknown_size));
  if (unknown_size) return 0;
  const Index row_bytes = std::max(columns, std::ssize(opening) / (1 + std::ranges::count(opening, '\n')));
  return std::min(bytes, kMaxTextBytes) / row_bytes * 21 / 20;
}

// Appends rows to the columns that are needed.
class RowKeeper {
 public:
  RowKeeper(const Layout& layout, std::vector<ColumnNeed> needs, Table& table)
      : needs_(std::move(needs)), table_(table) {
    for (std::size_t i = 0; i < needs_.size(); ++i) {
      if (needs_[i] == ColumnNeed::kNothing) continue;
      kept_.push_back(i);
      // Rows may end before a column that is mostly empty, or that holds remarks.
      if (is_value(layout.kinds[i]) || needs_[i] == ColumnNeed::kText) fewest_cells_ = i + 1;
    }
  }

  void operator()(const Row& row) const {
    const std::span<const std::string_view> cells = row.cells;
    const std::size_t width = needs_.size();
    const bool overflows = cells.size() > width && !std::ranges::all_of(cells.subspan(width), &std::string_view::empty);
    if (cells.size() < fewest_cells_ || overflows) {
      throw FileError(message(table_.source, ", line ", row.line, ": the row has ", cells.size(),
                              " cells, and the table has ", width, " columns"));
    }
    for (const std::size_t column : kept_)
      table_.append(column, column < cells.size() ? cells[column] : std::string_view(),
                    needs_[column] == ColumnNeed::kText);
    table_.lines.push_back(row.line);
    ++table_.rows;
  }

 private:
  std::vector<ColumnNeed> needs_;
  Table& table_;
  std::vector<std::size_t> kept_;
  std::size_t fewest_cells_ = 0;
};

}  // namespace

void add_csv_table(const std::filesystem::path& file, std::optional<char> separator, std::optional<char> decimal,
                   TableReader& reader) {
  std::vector<std::string> wanted = reader.expected_names();
  std::erase_if(wanted, is_number);  // the names of a file with no header
  const std::string opening = read_opening(file);
  const Layout layout = find_layout(opening, separator, wanted, reader.gap_texts());
  Table table{.source = file.string(),
              .decimals = {decimal, layout.decimals.verdict(), layout.splitting.separator == ';'},
              .gap_texts = reader.gap_texts(),
              .expected_rows = expected_rows(file, opening, std::ssize(layout.names))};
  table.lines.reserve(table.expected_rows);
  for (std::size_t i = 0; i < layout.names.size(); ++i)
    table.columns.push_back({layout.names[i], layout.kinds[i], i == 0 && layout.has_row_names});

  TableBody body(layout, table, RowKeeper(layout, reader.needs(table), table));
  read_rows(file, layout.splitting, [&](const Row& row) { return body.add(row); });
  body.finish();
  const std::vector<Index>& skipped = body.skipped_lines();
  if (!skipped.empty()) {
    constexpr std::size_t kListed = 8;
    reader.note(message(table.source, ": skipped ", skipped.size() == 1 ? "line " : "lines ",
                        join(std::span(skipped).first(std::min(skipped.size(), kListed))),
                        skipped.size() > kListed ? message(" and ", skipped.size() - kListed, " more") : "",
                        " as titles, remarks or totals"));
  }
  if (const std::optional<Index> line = body.next_table_line())
    reader.note(message(table.source, ": another table begins on line ", *line, ", and nothing from there on is read"));
  if (layout.header.empty())
    reader.note(message(table.source, ": there is no header, so the columns are named 1, 2, ..."));
  reader.add(std::move(table));
}

}  // namespace fusde::cli
