// From records to paths on one grid.
#include <algorithm>
#include <cmath>
#include <set>

#include <fusde/core/error.hpp>
#include <fusde/core/names.hpp>
#include <fusde/gan/conditioning.hpp>
#include <fusde/gan/records.hpp>
#include <fusde/gan/series.hpp>
#include <fusde/gan/table/dates.hpp>
#include <fusde/gan/table/numbers.hpp>
#include <fusde/gan/table/text.hpp>

#include "steps.hpp"

namespace fusde {
namespace {

std::vector<ChannelSummary> summarise(const Records& records) {
  std::vector<ChannelSummary> summaries;
  for (std::size_t channel = 0; channel < records.channels.size(); ++channel) {
    ChannelSummary summary{records.channels[channel], 0, NAN, NAN, 0};
    double count = 0;
    for (const Record& record : records.records) {
      for (std::size_t i = channel; i < record.values.size(); i += records.channels.size()) {
        if (std::isnan(record.values[i])) {
          ++summary.missing;
          continue;
        }
        if (count++ == 0) summary.first = record.values[i];
        summary.last = record.values[i];
        summary.mean += record.values[i];
      }
    }
    summary.mean /= count;
    summaries.push_back(summary);
  }
  return summaries;
}

std::vector<std::string> label_names(const Records& records) {
  std::set<std::string> names;
  for (const Record& record : records.records) names.insert(record.label);
  names.erase("");
  return {names.begin(), names.end()};
}

// The time of each path's first and last row, or their positions where there is no time column.
struct Spans {
  std::vector<double> begins;
  std::vector<double> ends;

  void add(const Record& record, Index first, Index last) {
    begins.push_back(record.times.empty() ? static_cast<double>(first) : record.times[first]);
    ends.push_back(record.times.empty() ? static_cast<double>(last) : record.times[last]);
  }
};

void note_displaced(LoadedData& loaded, const Gridding& gridding, bool dated) {
  if (gridding.step > 0)
    loaded.notes.push_back(
        message("rows lie at their own times, on a grid with steps of ", step_text(gridding.step, dated)));
  if (gridding.displaced > 0)
    loaded.notes.push_back(
        message(gridding.displaced, " rows were replaced by a later row at the same point of the grid"));
}

// A condition is its column's last value in the path's history, or else its first.
void separate_conditions(Dataset& data, const std::vector<std::string>& names) {
  if (names.empty()) return;
  const Index width = data.channel_count();
  std::vector<Index> columns;
  for (const std::string& name : names) {
    auto found = std::ranges::find(data.channels, name);
    if (found == data.channels.end())
      found = std::ranges::find_if(data.channels, [&](const std::string& own) { return same_name(own, name); });
    columns.push_back(found - data.channels.begin());
    if (columns.back() == width)
      throw std::invalid_argument(
          message("there is no column of numbers '", name, "' to be a condition; there are ", join(data.channels)));
    require(std::ranges::count(columns, columns.back()) == 1, "the condition '", name, "' is named twice");
    data.condition_names.push_back(*found);
  }
  require(std::ssize(columns) < width, "every column is a condition, so no channel is left");
  for (Index path = 0; path < data.paths(); ++path) {
    for (const Index column : columns) {
      const double last = last_value(data.history_of(path), width, column);
      data.conditions.push_back(std::isnan(last) ? first_value(data, path, column) : last);
    }
  }
  const auto drop_conditions = [&](auto& items) {
    std::remove_reference_t<decltype(items)> kept;
    for (Index i = 0; i < std::ssize(items); ++i) {
      if (std::ranges::count(columns, i % width) == 0) kept.push_back(items[i]);
    }
    items = std::move(kept);
  };
  drop_conditions(data.values);
  drop_conditions(data.last_values);
  drop_conditions(data.channels);
  drop_conditions(data.reading.categories);
  data.reading.options.conditions = data.condition_names;
}

void note_untrained_labels(LoadedData& loaded) {
  std::vector<std::string> untrained;
  for (const Index label : untrained_labels(loaded.data, loaded.split))
    untrained.push_back(loaded.data.label_names[label]);
  if (!untrained.empty())
    loaded.notes.push_back(
        message("these labels have no path to train on, so they cannot be sampled: ", join(untrained)));
}

// Among dates, 2015 and 20150101 are dates too.
double parse_split_time(const std::string& text, bool dated, DateOrder order) {
  if (const std::optional<double> number = parse_number(text, '.')) {
    if (!dated) return *number;
    return calendar_seconds(*number, 1, 1).value_or(packed_date(*number).value_or(*number));
  }
  const bool open = order == DateOrder::kAuto;
  const std::optional<double> day_first = parse_date(text, open ? DateOrder::kDayFirst : order);
  const std::optional<double> month_first = parse_date(text, open ? DateOrder::kMonthFirst : order);
  require(!day_first || !month_first || day_first == month_first, "--split-at: write '", text, "' as year-month-day");
  if (day_first) return *day_first;
  if (month_first) return *month_first;
  if (const std::optional<double> clock = parse_time_of_day(text); clock && !dated) return *clock;
  throw std::invalid_argument(message("--split-at: '", text, "' is neither a number nor a date"));
}

// Also respells the time, so that a model's file does not depend on how it was written.
void split_paths(LoadedData& loaded, const Spans& spans, bool dated, bool only_preferred) {
  TableOptions& options = loaded.data.reading.options;
  try {
    if (options.split_at) {
      const double time = parse_split_time(*options.split_at, dated, options.date_order);
      loaded.split = split_at(spans.begins, spans.ends, time);
      const bool has_date = dated && time >= calendar_seconds(1, 1, 1) && time < calendar_seconds(9999, 12, 31);
      options.split_at = has_date ? date_text(time) : shortest_text(time);
      return;
    }
  } catch (const std::invalid_argument&) {
    if (!only_preferred) throw;
    options.split_at.reset();
  }
  loaded.split = split_dataset(loaded.data);
}

}  // namespace

LoadedData cut_records(Records records, const TableOptions& options, bool split_preferred) {
  require(options.window || !options.stride, "--stride needs --window");
  require(options.context >= 0 && options.context <= kMaxDatasetValues,
          "the context must be from 0 to 2^30 points, not ", options.context);
  require(!options.window || (*options.window >= 1 && *options.window <= kMaxDatasetValues),
          "a window must have from 1 to 2^30 rows");
  const Index width = std::ssize(records.channels);
  LoadedData loaded{.uncut = !options.window && !records.are_paths,
                    .channels = summarise(records),
                    .notes = std::move(records.notes)};
  const bool exact = options.clock == RowClock::kExact;
  const bool clock_given = exact || options.clock == RowClock::kTime;
  require(records.timed() || !clock_given, "--clock ", name_of(kRowClockNames, options.clock),
          " needs a time column; name it with --time");
  const bool own_times =
      clock_given || (options.clock == RowClock::kAuto && records.timed() && records.are_paths && !options.window);
  if (records.timed() && !own_times) std::ranges::move(uneven_step_notes(records), std::back_inserter(loaded.notes));

  std::vector<std::string> labels = label_names(records);
  std::vector<Series> series;
  Spans spans;
  for (Record& record : records.records) {
    const Index rows = std::ssize(record.values) / width;
    loaded.rows += rows;
    if (!options.window) spans.add(record, 0, rows - 1);
    series.push_back({std::move(record.values),
                      labels.empty() ? -1 : std::ranges::lower_bound(labels, record.label) - labels.begin(),
                      own_times ? record.times : std::vector<double>()});
  }

  if (options.window) {
    const Index length = options.context + *options.window;
    if (own_times) note_displaced(loaded, put_on_even_steps(series, width, exact), records.dated);
    for (std::size_t i = 0; own_times && i < series.size(); ++i) records.records[i].times = series[i].times;
    Windows windows =
        cut_windows(series, records.channels, std::move(labels), length, options.stride.value_or(*options.window));
    loaded.data = std::move(windows.data);
    for (Index path = 0; path < loaded.data.paths(); ++path) {
      spans.add(records.records[windows.series[path]], loaded.data.first_rows[path],
                loaded.data.first_rows[path] + length - 1);
    }
    if (windows.dropped > 0)
      loaded.notes.push_back(message("dropped ", windows.dropped, " windows that are more than half gaps"));
    if (windows.leftover_rows > 0)
      loaded.notes.push_back(message(windows.leftover_rows, " rows are left over after the last whole window"));
  } else {
    Panel panel = make_panel(series, records.channels, std::move(labels), exact);
    loaded.data = std::move(panel.data);
    note_displaced(loaded, panel.gridding, records.dated);
  }
  require(options.context < loaded.data.points(), "a context of ", options.context,
          " points leaves nothing of paths of ", loaded.data.points());
  loaded.data.context = options.context;
  loaded.data.reading = {options, std::move(records.categories)};
  separate_conditions(loaded.data, options.conditions);
  loaded.note_unknown_conditions();
  split_paths(loaded, spans, records.dated, split_preferred);
  note_untrained_labels(loaded);
  return loaded;
}

void LoadedData::note_unknown_conditions() {
  for (std::size_t i = 0; i < data.condition_names.size(); ++i) {
    Index unknown = 0;
    for (Index path = 0; path < data.paths(); ++path) unknown += std::isnan(data.conditions_of(path)[i]) ? 1 : 0;
    if (unknown > 0)
      notes.push_back(message("the condition ", data.condition_names[i], " is unknown for ", unknown, " of ",
                              data.paths(), " paths"));
  }
}

void LoadedData::require_paths() const {
  require(!uncut, "the data is ", data.paths(), " long series of up to ", data.points(),
          " rows; cut it into paths with --window N, or name a column of path ids with --id");
}

}  // namespace fusde
