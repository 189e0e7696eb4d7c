// From records to paths on one grid.
#include <algorithm>
#include <cmath>

#include <set>

#include <fusde/core/error.hpp>
#include <fusde/gan/conditioning.hpp>
#include <fusde/gan/records.hpp>
#include <fusde/gan/scaling.hpp>
#include <fusde/gan/series.hpp>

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

void note_displaced(LoadedData& loaded, const Gridding& gridding) {
  if (gridding.step > 0)
    loaded.notes.push_back(message("rows lie at their own times, on a grid with steps of ", gridding.step));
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
    columns.push_back(std::ranges::find(data.channels, name) - data.channels.begin());
    if (columns.back() == width)
      throw std::invalid_argument(
          message("there is no column of numbers '", name, "' to be a condition; there are ", join(data.channels)));
    require(std::ranges::count(names, name) == 1, "the condition '", name, "' is named twice");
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
  data.condition_names = names;
}

}  // namespace

LoadedData cut_records(Records records, const CutOptions& options, std::optional<double> split_time) {
  require(options.window || !options.stride, "--stride needs --window");
  require(options.context >= 0 && options.context <= kMaxDatasetValues,
          "the context must be from 0 to 2^30 points, not ", options.context);
  require(!options.window || (*options.window >= 1 && *options.window <= kMaxDatasetValues),
          "a window must have from 1 to 2^30 rows");
  const Index width = std::ssize(records.channels);
  LoadedData loaded{.uncut = !options.window && !records.are_paths,
                    .channels = summarise(records),
                    .notes = std::move(records.notes)};
  const bool timed = std::ranges::none_of(records.records, [](const Record& record) { return record.times.empty(); });
  require(timed || options.clock != RowClock::kTime, "--clock time needs a time column; name it with --time");
  const bool own_times = options.clock == RowClock::kTime ||
                         (options.clock == RowClock::kAuto && timed && records.are_paths && !options.window);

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
    if (own_times) note_displaced(loaded, put_on_even_steps(series, width));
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
    Panel panel = make_panel(series, records.channels, std::move(labels));
    loaded.data = std::move(panel.data);
    note_displaced(loaded, panel.gridding);
  }
  require(options.context < loaded.data.points(), "a context of ", options.context,
          " points leaves nothing of paths of ", loaded.data.points());
  loaded.data.context = options.context;
  separate_conditions(loaded.data, options.conditions);
  loaded.split = split_time ? split_at(spans.begins, spans.ends, *split_time) : split_dataset(loaded.data);
  return loaded;
}

void LoadedData::require_paths() const {
  require(!uncut, "the data is ", data.paths(), " long series of up to ", data.points(),
          " rows; cut it into paths with --window N, or name a column of path ids with --id");
}

}  // namespace fusde
