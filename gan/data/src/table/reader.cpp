#include <fusde/gan/table/reader.hpp>

#include <algorithm>
#include <cmath>
#include <set>

#include <fusde/core/error.hpp>
#include <fusde/gan/conditioning.hpp>
#include <fusde/gan/table/text.hpp>

#include "../sentinels.hpp"
#include "channel_columns.hpp"
#include "large_buffers.hpp"
#include "wide.hpp"

namespace fusde {
namespace {

// The columns that the options name.
struct Roles {
  using Columns = std::vector<std::size_t>;
  Columns channels;
  Columns conditions;
  Columns time;
  Columns labels;
  std::optional<std::size_t> id;
  std::vector<bool> claimed;

  Roles(const Table& table, const TableOptions& options) : claimed(table.columns.size()) {
    const auto claim = [&](const std::vector<std::string>& names) {
      Columns columns;
      for (const std::string& name : names) {
        const std::size_t column = table.position(name);
        require(std::ranges::count(columns, column) == 0, "the column '", name, "' is named twice");
        columns.push_back(column);
        claimed[column] = true;
      }
      return columns;
    };
    channels = claim(options.channels);
    conditions = claim(options.conditions);
    for (const std::size_t column : conditions) {
      require(std::ranges::count(channels, column) == 0, "'", table.columns[column].name,
              "' cannot be both a channel and a condition");
    }
    if (options.time != std::vector<std::string>{"none"}) time = claim(options.time);
    labels = claim(options.labels);
    if (options.id) id = claim({*options.id}).front();
  }

  TableOptions respelt(TableOptions options, const Table& table) const {
    options.channels = table.names_of(channels);
    options.conditions = table.names_of(conditions);
    if (!time.empty()) options.time = table.names_of(time);
    options.labels = table.names_of(labels);
    if (id) options.id = table.columns[*id].name;
    return options;
  }
};

RowTimes times_of(const Table& table, const TableOptions& options, const Roles& roles, const RowSeries& series) {
  if (options.time.empty()) return evident_times(table, roles.claimed, series, options.date_order);
  return roles.time.empty() ? RowTimes() : row_times(table, roles.time, series, options.date_order);
}

// The column that may tell series apart, if the options leave that open.
std::optional<std::size_t> possible_id(const Table& table, const TableOptions& options) {
  if (options.id || !options.labels.empty()) return std::nullopt;
  const std::optional<std::size_t> column = column_named_as_id(table);
  return column && !Roles(table, options).claimed[*column] ? column : std::nullopt;
}

// It is the id if the time runs on within each of its values, and starts again with the next.
bool is_evident_id(const Table& table, TableOptions options, std::size_t column) try {
  options.id = table.columns[column].name;
  const RowSeries series = find_series(table, {}, column);
  if (series.records.size() < 2 || 2 * std::ssize(series.records) > table.rows) return false;
  std::vector<double> times = times_of(table, options, Roles(table, options), series).values;
  if (times.empty() || !behaves_as_time(times, series)) return false;
  std::ranges::sort(times);
  return 10 * (times.end() - std::unique(times.begin(), times.end())) > table.rows;
} catch (const TableError&) {
  return false;  // such as an id that some rows lack
}

void append_series(Records& into, RowSeries series, const std::vector<std::vector<double>>& columns,
                   const std::vector<double>& times) {
  std::vector<std::size_t> rows(series.records.size());
  for (const Index one : series.of_row) ++rows[one];
  for (std::size_t i = 0; i < rows.size(); ++i) {
    reserve_large(series.records[i].values, rows[i] * columns.size());
    reserve_large(series.records[i].times, times.empty() ? 0 : rows[i]);
  }
  for (std::size_t row = 0; row < series.of_row.size(); ++row) {
    Record& record = series.records[series.of_row[row]];
    if (!times.empty()) record.times.push_back(times[row]);
    for (const std::vector<double>& column : columns) record.values.push_back(column[row]);
  }
  std::ranges::move(series.records, std::back_inserter(into.records));
}

}  // namespace

void add_missing(TableOptions& options, std::string_view marker) {
  const std::optional<double> number = parse_number(marker, '.');
  if (marker != "none" && !(number && std::isfinite(*number))) {
    require(is_utf8(marker), "a text that stands for a gap must be UTF-8");
    options.gap_texts.emplace_back(trimmed(marker));
    return;
  }
  if (!options.missing) options.missing.emplace();
  if (number) options.missing->push_back(*number);
}

TableReader::TableReader(TableOptions options, std::optional<Precedent> precedent)
    : given_(std::move(options)), precedent_(std::move(precedent)) {}

TableOptions TableReader::options_for(const Table& table) const {
  if (!records_.channels.empty()) {
    TableOptions options = settled_;
    options.channels = records_.channels;
    std::erase_if(options.channels,
                  [&](const std::string& name) { return std::ranges::count(options.conditions, name) > 0; });
    return options;
  }
  TableOptions options = precedent_ ? precedent_->complete(given_, table) : given_;
  if (!options.id) options.id = sampled_path_column(table);
  // The command splits lists at commas, and one column's name may have some.
  if (const std::string whole = join(options.labels, ","); options.labels.size() > 1 && table.find(whole))
    options.labels = {whole};
  return options;
}

// A wide table has none of the names that its lengthened form will have, so they come from before or from the user.
TableOptions TableReader::options_if_wide(const Table& table) const {
  TableOptions options = options_for(table);
  if (precedent_ && options.channels.empty()) options.channels = precedent_->channels;
  return options;
}

const std::vector<std::string>& TableReader::gap_texts() const {
  return given_.gap_texts.empty() && precedent_ ? precedent_->reading.options.gap_texts : given_.gap_texts;
}

std::vector<std::string> TableReader::expected_names() const {
  std::vector<std::string> names = records_.channels;
  for (const auto* more : {&given_.channels, &given_.conditions, &given_.time, &given_.labels})
    names.insert(names.end(), more->begin(), more->end());
  if (given_.id) names.push_back(*given_.id);
  if (precedent_) names.insert(names.end(), precedent_->channels.begin(), precedent_->channels.end());
  return names;
}

std::vector<std::string> TableReader::known_categories(const std::string& channel, std::size_t position) const {
  if (!records_.channels.empty())
    return records_.holds_codes(position) ? records_.categories[position] : std::vector<std::string>();
  if (!precedent_) return {};
  const std::vector<std::string>& names = precedent_->channels;
  const auto named = std::ranges::find_if(names, [&](const std::string& name) { return same_name(name, channel); });
  if (named != names.end()) position = named - names.begin();
  const auto& categories = precedent_->reading.categories;
  return position < categories.size() ? categories[position] : std::vector<std::string>();
}

std::vector<ColumnNeed> TableReader::needs(const Table& outline) const {
  if (const std::vector<std::size_t> wide = wide_columns(outline, options_if_wide(outline)); !wide.empty())
    return wide_needs(outline, wide, options_if_wide(outline));
  std::vector<ColumnNeed> needs(outline.columns.size(), ColumnNeed::kNothing);
  const TableOptions options = options_for(outline);
  const Roles roles(outline, options);
  // Any column may turn out to be a channel, whatever its first cells hold.
  for (std::size_t i = 0; i < needs.size(); ++i) {
    if (roles.claimed[i] || options.channels.empty() || (options.time.empty() && may_hold_time(outline, i)))
      needs[i] = ColumnNeed::kValues;
  }
  for (std::size_t i = 0; !precedent_ && i < roles.channels.size(); ++i) {
    if (!known_categories(options.channels[i], i).empty()) needs[roles.channels[i]] = ColumnNeed::kText;
  }
  if (const std::optional<std::size_t> column = possible_id(outline, options)) needs[*column] = ColumnNeed::kText;
  for (const std::size_t column : roles.labels) needs[column] = ColumnNeed::kText;
  if (roles.id) needs[*roles.id] = ColumnNeed::kText;
  return needs;
}

void TableReader::add(Table table) {
  require(table.rows > 0, "there are no rows of data");
  for (const Column& column : table.columns)
    require(column.values.empty() || std::ssize(column.values) == table.rows, "the column '", column.name,
            "' must have a value for each row");
  table.gap_texts = gap_texts();
  if (const std::vector<std::size_t> wide = wide_columns(table, options_if_wide(table)); !wide.empty())
    table = lengthened(table, wide, options_if_wide(table), given_.channels.empty(), records_.notes);
  require(table.rows > 0, "the table has no values");
  table.classify();
  const bool is_first = records_.channels.empty();
  TableOptions options = options_for(table);
  if (const std::optional<std::size_t> id = possible_id(table, options);
      id && is_first && is_evident_id(table, options, *id)) {
    options.id = table.columns[*id].name;
    note(message("the times start again for each ", *options.id, ", so that column is the id"));
  }
  Roles roles(table, options);
  RowSeries series = find_series(table, roles.labels, roles.id);

  const RowTimes times = times_of(table, options, roles, series);
  for (const std::size_t column : times.columns) roles.claimed[column] = true;
  if (is_first) {
    note(times.columns.empty() ? "there is no time column, so rows are taken as oldest first"
                               : message("the time is in ", join(table.names_of(times.columns))));
  }

  std::vector<std::size_t> columns = roles.channels;
  if (columns.empty()) columns = evident_channels(table, roles.claimed, series, times.values, records_.notes);
  require(std::ssize(columns) <= kMaxChannels, "the table has ", columns.size(),
          " channels, and it must have from 1 to ", kMaxChannels, "; choose some with --channels");
  std::vector<std::vector<std::string>> categories;
  for (const std::size_t column : roles.channels) {
    std::vector<std::string>& texts =
        categories.emplace_back(known_categories(table.columns[column].name, categories.size()));
    // Numbers under a model's category channel are its codes, as samples have them.
    const CellKind kind = table.columns[column].kind;
    const bool given_as_codes = precedent_ && kind == CellKind::kNumber;
    if (texts.empty() ? is_first && !precedent_ && kind == CellKind::kText : !given_as_codes) {
      std::vector<double> codes = category_codes(table, column, texts, precedent_.has_value());
      table.columns[column] = {
          .name = table.columns[column].name, .kind = CellKind::kNumber, .values = std::move(codes)};
    }
  }
  columns.insert(columns.end(), roles.conditions.begin(), roles.conditions.end());
  convert_with_note(table, roles.channels.empty() ? roles.conditions : columns, records_.notes);

  if (is_first) {
    settled_ = roles.respelt(options, table);
    records_.channels = table.names_of(columns);
    for (std::size_t i = 0; i < table.columns.size(); ++i) {
      require(is_utf8(table.columns[i].name) || (!roles.claimed[i] && std::ranges::count(columns, i) == 0),
              "the name of column ", i + 1, " is not UTF-8; save the file as CSV UTF-8");
    }
  }
  if (!std::ranges::all_of(categories, &std::vector<std::string>::empty)) {
    categories.resize(columns.size());
    records_.categories = std::move(categories);
  }
  records_.are_paths = roles.id.has_value();
  records_.dated = times.dated;
  std::vector<std::vector<double>> values;
  for (const std::size_t column : columns) values.push_back(std::move(table.columns[column].values));
  table = {};
  append_series(records_, std::move(series), values, times.values);
}

void TableReader::add(const Array& array, const ArrayAxes& axes) {
  require(given_.labels.empty() && !given_.id && given_.time.empty(),
          "an array has no columns for --label, --id or --time");
  const bool is_first = records_.channels.empty();
  if (is_first) settled_ = precedent_ ? precedent_->complete(given_, array.shape()) : given_;
  std::vector<std::string> chosen = settled_.channels;
  if (!chosen.empty()) std::ranges::copy(settled_.conditions, std::back_inserter(chosen));
  const std::size_t earlier = records_.records.size();
  records_.add_array(array, settled_.window || (precedent_ && precedent_->for_history), chosen);
  if (is_first) std::copy_n(records_.channels.begin(), settled_.channels.size(), settled_.channels.begin());

  const std::span<Record> added = std::span(records_.records).subspan(earlier);
  const std::size_t width = records_.channels.size();
  require(axes.channels.empty() || axes.channels.size() == width, "there are ", width, " channels to name");
  require(axes.labels.empty() || (axes.labels.size() == added.size() && std::ranges::count(axes.labels, "") == 0),
          "each of the ", added.size(), " paths needs a label that is not empty");
  require(axes.times.empty() || (axes.times.size() * width == added.front().values.size() &&
                                 std::ranges::all_of(axes.times, [](double time) { return std::isfinite(time); })),
          "there must be one time for each point");
  if (!axes.channels.empty()) records_.channels = axes.channels;
  for (std::size_t i = 0; i < added.size(); ++i) {
    added[i].source = "the array";
    added[i].id = std::to_string(earlier + i);
    added[i].times = axes.times;
    if (!axes.labels.empty()) added[i].label = axes.labels[i];
  }
}

void TableReader::tidy() {
  require(!records_.records.empty(), "the data has no rows");
  if (!precedent_) sort_categories(records_);
  if (settled_.missing) {
    for (const double sentinel : *settled_.missing) {
      const Index count = make_gaps(records_, sentinel);
      if (count > 0 && !given_.missing)
        note(message("took ", count, " values of ", sentinel, " as gaps, as in training"));
    }
  } else {
    settled_.missing = remove_evident_sentinels(records_);
  }
  records_.tidy();
}

LoadedData TableReader::paths() && {
  tidy();
  if (!records_.timed()) settled_.clock = given_.clock;  // a remembered clock may need times
  return cut_records(std::move(records_), settled_, !given_.split_at);
}

History TableReader::history(const std::optional<std::string>& label) && {
  if (!precedent_ || !precedent_->for_history) throw std::invalid_argument("a history is read for a model");
  tidy();
  std::vector<Record>& series = records_.records;
  std::set<std::string> labels;
  for (const Record& record : series) labels.insert(record.label);
  if (labels.size() > 1) {
    require(label && labels.contains(*label), "the history has series for the labels ", join(labels),
            "; choose one of them with --label");
    std::erase_if(series, [&](const Record& record) { return record.label != label; });
  }
  const Index width = std::ssize(records_.channels);
  const Index channels = width - std::ssize(settled_.conditions);
  require(series.size() == 1 && channels == std::ssize(precedent_->channels), "a history is one series of the model's ",
          precedent_->channels.size(), " channels, not ", series.size(), " of ", channels);

  const std::vector<double>& values = series.front().values;
  History history{.label = series.front().label, .notes = std::move(records_.notes)};
  for (auto row = values.begin(); row != values.end(); row += width)
    history.values.insert(history.values.end(), row, row + channels);
  for (Index column = channels; column < width; ++column)
    history.conditions.push_back(last_value(values, width, column));
  if (std::ranges::any_of(history.conditions, [](double value) { return std::isnan(value); }))
    history.conditions.clear();
  return history;
}

}  // namespace fusde
