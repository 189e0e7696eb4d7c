#include "row_series.hpp"

#include <algorithm>
#include <array>
#include <map>

#include <nlohmann/json.hpp>

#include <fusde/gan/table/text.hpp>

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

std::optional<std::size_t> column_named_as_id(const Table& table) {
  constexpr std::array<std::string_view, 6> kNames{"id", "subject", "patient", "participant", "record", "recordid"};
  for (std::size_t i = 0; i < table.columns.size(); ++i) {
    const std::string name = lowercase(table.columns[i].name);
    if (std::ranges::count(kNames, name) > 0 || name.ends_with("_id") || name.ends_with(" id")) return i;
  }
  return std::nullopt;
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
