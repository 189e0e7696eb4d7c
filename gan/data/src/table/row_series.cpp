#include "row_series.hpp"

#include <algorithm>
#include <map>

#include <nlohmann/json.hpp>

namespace fusde {
namespace {

// Divides each series by the texts of one more column. `name(record, text)` gives a new series its part of a name.
template <class Name>
void divide_series(RowSeries& series, const Table& table, std::size_t column, const Name& name) {
  std::vector<Record> divided;
  std::map<std::pair<Index, std::string_view>, Index> known;
  auto latest = known.end();
  table.for_each_cell(column, [&](Index row, std::string_view cell) {
    const std::pair key(series.of_row[row], cell);
    if (latest == known.end() || latest->first != key) latest = known.try_emplace(key, std::ssize(divided)).first;
    series.of_row[row] = latest->second;
    if (latest->second < std::ssize(divided)) return;
    if (cell.empty()) table.fail(row, column, "the cell is empty, so the row belongs to no series");
    require_utf8(table, row, column, cell);
    name(divided.emplace_back(series.records[key.first]), std::string(cell));
  });
  series.records = std::move(divided);
}

}  // namespace

RowSeries find_series(const Table& table, const std::vector<std::size_t>& labels, std::optional<std::size_t> id) {
  RowSeries series{{Record{.source = table.source}}, std::vector<Index>(table.rows)};
  for (const std::size_t column : labels) {
    divide_series(series, table, column, [&](Record& record, std::string text) {
      if (labels.size() > 1) std::ranges::replace(text, ',', ';');
      record.label.append(record.label.empty() ? "" : ",").append(text);
    });
  }
  if (id) divide_series(series, table, *id, [](Record& record, std::string text) { record.id = std::move(text); });
  return series;
}

bool is_utf8(std::string_view text) try {
  return !nlohmann::json(text).dump().empty();
} catch (const nlohmann::json::type_error&) {
  return false;
}

void require_utf8(const Table& table, Index row, std::size_t column, std::string_view cell) {
  if (!is_utf8(cell)) table.fail(row, column, "the text is not UTF-8; save the file as CSV UTF-8");
}

}  // namespace fusde
