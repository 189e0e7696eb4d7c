// Gives a CSV file's columns their roles, and groups its rows.
#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include <nlohmann/json.hpp>

#include <fusde/core/error.hpp>
#include <fusde/gan/dataset.hpp>

#include "csv_records.hpp"
#include "table/csv_rows.hpp"
#include "table/time_columns.hpp"
#include "text.hpp"

namespace fusde::cli {
namespace {

struct Roles {
  std::vector<std::size_t> channels;
  std::vector<std::size_t> time;
  std::optional<std::size_t> label;
  std::optional<std::size_t> id;

  std::vector<std::size_t> all() const {
    std::set<std::size_t> columns(channels.begin(), channels.end());
    columns.insert(time.begin(), time.end());
    if (label) columns.insert(*label);
    if (id) columns.insert(*id);
    return {columns.begin(), columns.end()};
  }
};

std::vector<std::string> names_of(const Layout& layout, const std::vector<std::size_t>& columns) {
  std::vector<std::string> names;
  for (const std::size_t column : columns) names.push_back(layout.names[column]);
  return names;
}

Roles assign_roles(const Layout& layout, const DataOptions& options, const std::vector<std::string>& channels) {
  const auto column = [&](const std::string& name) {
    const std::optional<std::size_t> found = layout.find(name);
    if (!found)
      throw std::invalid_argument(message("there is no column '", name, "'; the columns are ", join(layout.names)));
    return *found;
  };
  Roles roles;
  for (const std::string& name : channels) {
    require(std::ranges::count(roles.channels, column(name)) == 0, "--channels names '", name, "' twice");
    roles.channels.push_back(column(name));
  }
  if (options.label) roles.label = column(*options.label);
  if (options.id) roles.id = column(*options.id);
  // As `fusde sample` writes them.
  if (!options.id && layout.names.size() > 2 && layout.names[0] == "path" && layout.names[1] == "time") roles.id = 0;
  if (options.time.empty()) {
    Layout unclaimed = layout;
    for (const std::size_t taken : roles.all()) unclaimed.kinds[taken] = CellKind::kText;
    roles.time = evident_time_columns(unclaimed);
  } else if (options.time != std::vector<std::string>{"none"}) {
    for (const std::string& name : options.time) roles.time.push_back(column(name));
  }
  if (!channels.empty()) return roles;
  const std::vector<std::size_t> taken = roles.all();
  for (std::size_t i = 0; i < layout.names.size(); ++i) {
    const bool may_hold_numbers = layout.kinds[i] == CellKind::kNumber || layout.kinds[i] == CellKind::kGap;
    if (may_hold_numbers && !std::ranges::binary_search(taken, i)) roles.channels.push_back(i);
  }
  require(!roles.channels.empty(), "no column is left to be a channel; name one with --channels");
  return roles;
}

bool counts_rows(const std::vector<double>& values) {
  return values.size() > 2 && (values[0] == 0 || values[0] == 1) &&
         std::adjacent_find(values.begin(), values.end(), [](double a, double b) { return b != a + 1; }) ==
             values.end();
}

// Names go into JSON and HTML files, which must be UTF-8.
bool is_utf8(const std::string& text) try {
  return !nlohmann::json(text).dump().empty();
} catch (const nlohmann::json::type_error&) {
  return false;
}

// Without --channels, columns that are empty or only number the rows are left out.
std::vector<std::vector<double>> read_channels(const Table& table, Roles& roles, bool named,
                                               const DataOptions& options) {
  std::vector<std::vector<double>> channels;
  std::vector<std::size_t> kept;
  for (const std::size_t column : roles.channels) {
    bool has_number = named || table.layout().kinds[column] == CellKind::kNumber;
    if (!has_number)
      table.for_each_cell(column, [&](Index, std::string_view cell) { has_number = has_number || is_number(cell); });
    if (!has_number) continue;
    std::vector<double> values = table.numbers(column, options.decimal);
    if (!named && roles.channels.size() > 1 && column == 0 && counts_rows(values)) continue;
    require(is_utf8(table.layout().names[column]), "the name of column ", column + 1,
            " is not UTF-8; save the file as CSV UTF-8");
    channels.push_back(std::move(values));
    kept.push_back(column);
  }
  require(!kept.empty() && std::ssize(kept) <= kMaxChannels, "the table has ", kept.size(),
          " channels, and it must have from 1 to ", kMaxChannels, "; choose some with --channels");
  roles.channels = kept;
  return channels;
}

// Numbers a column's distinct texts in order of appearance.
RowGroups read_groups(const Table& table, std::optional<std::size_t> column) {
  RowGroups groups;
  if (!column) return groups;
  std::map<std::string_view, Index> known;
  table.for_each_cell(*column, [&](Index row, std::string_view cell) {
    const auto [entry, is_new] = known.try_emplace(cell, std::ssize(groups.names));
    groups.of_row.push_back(entry->second);
    if (!is_new) return;
    if (cell.empty()) table.fail(row, *column, "the cell is empty, so the row belongs to no series");
    if (!is_utf8(groups.names.emplace_back(cell)))
      table.fail(row, *column, "the text is not UTF-8; save the file as CSV UTF-8");
  });
  return groups;
}

void describe(const Layout& layout, const Roles& roles, bool channels_named, std::vector<std::string>& notes) {
  if (layout.header_line == 0) notes.emplace_back("there is no header, so the columns are named 1, 2, ...");
  notes.push_back(roles.time.empty() ? "there is no time column, so rows are taken as oldest first"
                                     : message("the time is in ", join(names_of(layout, roles.time))));
  const std::vector<std::size_t> used = roles.all();
  std::vector<std::size_t> unused;
  for (std::size_t i = 0; i < layout.names.size(); ++i) {
    const bool is_padding = layout.kinds[i] == CellKind::kGap && layout.names[i] == std::to_string(i + 1);
    if (!is_padding && !std::ranges::binary_search(used, i)) unused.push_back(i);
  }
  if (!channels_named && !unused.empty())
    notes.push_back(message("left out as text, empty or row numbers: ", join(names_of(layout, unused))));
}

}  // namespace

void read_csv_records(const std::filesystem::path& file, const DataOptions& options, Records& into) {
  const std::vector<std::string> channel_names = into.channels.empty() ? options.channels : into.channels;
  std::vector<std::string> wanted = channel_names;
  wanted.insert(wanted.end(), options.time.begin(), options.time.end());
  for (const std::optional<std::string>& name : {options.label, options.id}) {
    if (name) wanted.push_back(*name);
  }
  std::erase_if(wanted, is_number);  // the names of a file with no header
  const Layout layout = find_layout(read_opening(file), options.separator, wanted);
  Roles roles = assign_roles(layout, options, channel_names);
  const Table table(file, layout, roles.all(), into.notes);
  const std::vector<std::vector<double>> channels = read_channels(table, roles, !channel_names.empty(), options);
  const std::vector<double> times =
      roles.time.empty() ? std::vector<double>() : row_times(table, roles.time, options.date_order, options.decimal);
  if (into.channels.empty()) {
    into.channels = names_of(layout, roles.channels);
    describe(layout, roles, !channel_names.empty(), into.notes);
  }
  into.are_paths = roles.id.has_value();

  into.add_table(file.string(), channels, times, read_groups(table, roles.label), read_groups(table, roles.id));
}

}  // namespace fusde::cli
