#include "wide.hpp"

#include <algorithm>
#include <cmath>

#include <fusde/core/error.hpp>
#include <fusde/gan/table/header.hpp>
#include <fusde/gan/table/numbers.hpp>
#include <fusde/gan/table/text.hpp>

#include "time_columns.hpp"

namespace fusde {
namespace {

Column header_times(const Table& table, const std::vector<std::size_t>& wide, DateOrder order) try {
  Table header{.columns = {{"time"}}};
  for (const std::size_t column : wide) (header.columns[0].text += time_in_name(table.columns[column].name)) += '\0';
  header.rows = std::ssize(wide);
  header.classify();
  const CellKind kind = header.columns[0].kind;
  if (kind == CellKind::kTimeOfDay) return {.name = "time", .kind = kind, .values = header.times_of_day(0)};
  return {.name = "time", .kind = kind, .values = kind == CellKind::kDate ? header.dates(0, order) : header.numbers(0)};
} catch (const TableError&) {
  throw TableError(message(table.source, ": the dates across the top do not show whether the day or the month comes ",
                           "first; give --date-order day-first or month-first"));
}

std::vector<std::size_t> columns_beside_times(const Table& table, const TableOptions& options) {
  std::vector<std::size_t> columns;
  const auto add = [&](const std::string& name) {
    const std::size_t column = table.position(name);
    if (std::ranges::count(columns, column) == 0) columns.push_back(column);
  };
  if (options.id && *options.id != "path") add(*options.id);
  std::ranges::for_each(options.labels, add);
  std::ranges::for_each(options.conditions, add);
  return columns;
}

// The row of each channel, if the first column has each name just once.
std::vector<Index> rows_named(const Table& table, const std::vector<std::string>& channels) {
  std::vector<Index> rows;
  for (const std::string& name : channels) {
    const std::size_t before = rows.size();
    table.for_each_text(0, [&](Index row, std::string_view cell) {
      if (same_name(cell, name)) rows.push_back(row);
    });
    if (rows.size() != before + 1) return {};
  }
  return rows;
}

}  // namespace

std::string_view time_in_name(std::string_view name) {
  if (name.size() > 1 && name.front() == 'X' && is_digit(name[1])) name.remove_prefix(1);
  return trimmed(name.substr(0, name.find(" [YR")));
}

std::vector<std::size_t> wide_columns(const Table& table, const TableOptions& options) {
  std::vector<std::string> names;
  for (const Column& column : table.columns) names.push_back(column.name);
  std::vector<std::size_t> wide = columns_named_by_times(names);
  if (wide.empty()) return {};
  // Futures have a column for each expiry, and a date in each row. Under times of day, each date is a path.
  const bool has_time =
      std::ranges::any_of(table.columns, names_row_times) && kind_of(names[wide.front()]) != CellKind::kTimeOfDay;
  const auto any_is_column = [&](const std::vector<std::string>& given) {
    return std::ranges::any_of(given, [&](const std::string& name) { return name == "none" || table.find(name); });
  };
  if (has_time || any_is_column(options.time) || any_is_column(options.channels)) return {};
  return wide;
}

std::vector<ColumnNeed> wide_needs(const Table& table, const std::vector<std::size_t>& wide,
                                   const TableOptions& options) {
  std::vector<ColumnNeed> needs(table.columns.size(), ColumnNeed::kNothing);
  if (!options.channels.empty()) needs.front() = ColumnNeed::kText;
  for (const std::size_t column : wide) needs[column] = ColumnNeed::kValues;
  for (const std::size_t column : columns_beside_times(table, options)) needs[column] = ColumnNeed::kText;
  return needs;
}

Table lengthened(const Table& table, const std::vector<std::size_t>& wide, const TableOptions& options,
                 bool may_name_channel, std::vector<std::string>& notes) {
  const Column times = header_times(table, wide, options.date_order);
  std::vector<std::vector<double>> cells;
  for (const std::size_t column : wide) cells.push_back(table.numbers(column));

  Table result{.source = table.source, .decimals = table.decimals, .gap_texts = table.gap_texts};
  if (const std::vector<Index> rows = rows_named(table, options.channels); !rows.empty()) {
    result.rows = std::ssize(wide);
    result.columns.push_back(times);
    for (std::size_t i = 0; i < rows.size(); ++i) {
      Column& channel = result.columns.emplace_back(Column{options.channels[i], CellKind::kNumber});
      for (const std::vector<double>& values : cells) channel.values.push_back(values[rows[i]]);
    }
    notes.push_back(message(table.source, " is wide: the channels are rows, and the times are across the top"));
    return result;
  }
  require(options.channels.empty() ||
              (options.channels.size() == 1 && (may_name_channel || options.channels[0] == "value")),
          "the times are across the top, and the first column does not have one row for each of ",
          join(options.channels));
  Column paths{"path"};
  Column time{times.name, times.kind};
  Column channel{options.channels.empty() ? "value" : options.channels.front(), CellKind::kNumber};
  const auto repeat = [&](std::string_view cell, Column& into) {
    for (std::size_t i = 0; i < wide.size(); ++i) (into.text += cell) += '\0';
  };
  std::vector<bool> kept(table.rows);
  for (Index row = 0; row < table.rows; ++row) {
    kept[row] = !std::ranges::all_of(cells, [&](const std::vector<double>& values) { return std::isnan(values[row]); });
    if (!kept[row]) continue;
    repeat(std::to_string(row), paths);
    time.values.insert(time.values.end(), times.values.begin(), times.values.end());
    for (const std::vector<double>& values : cells) channel.values.push_back(values[row]);
    if (!table.lines.empty()) result.lines.insert(result.lines.end(), wide.size(), table.lines[row]);
  }
  result.rows = std::ssize(channel.values);
  if (!options.id || *options.id == "path") result.columns.push_back(std::move(paths));
  result.columns.push_back(std::move(time));
  result.columns.push_back(std::move(channel));
  const std::vector<std::size_t> beside = columns_beside_times(table, options);
  for (const std::size_t column : beside) {
    Column& copy = result.columns.emplace_back(Column{table.columns[column].name});
    table.for_each_cell(column, [&](Index row, std::string_view cell) {
      if (kept[row]) repeat(cell, copy);
    });
  }

  notes.push_back(message(table.source, " is wide: each row is a series, with times from ",
                          table.columns[wide.front()].name, " to ", table.columns[wide.back()].name,
                          " across the top; --channels can name rows, and --time none reads the columns as channels"));
  std::vector<std::size_t> unused;
  for (std::size_t i = 0; i < table.columns.size(); ++i) {
    if (!std::ranges::binary_search(wide, i) && std::ranges::count(beside, i) == 0) unused.push_back(i);
  }
  if (!unused.empty())
    notes.push_back(message("left out, unless named by --label or --condition: ", join(table.names_of(unused))));
  if (const auto empty = std::count(kept.begin(), kept.end(), false); empty > 0)
    notes.push_back(message("left out ", empty, " rows that have no values"));
  return result;
}

}  // namespace fusde
