// From records to paths on one grid.
#include "data_input.hpp"

#include <algorithm>
#include <cmath>
#include <iomanip>
#include <limits>
#include <ostream>
#include <set>

#include <nlohmann/json.hpp>

#include <fusde/core/error.hpp>
#include <fusde/gan/series.hpp>

#include "console.hpp"
#include "records.hpp"
#include "table/numbers.hpp"

namespace fusde::cli {
namespace {

constexpr double kNaN = std::numeric_limits<double>::quiet_NaN();

std::vector<ChannelSummary> summarise(const Records& records) {
  std::vector<ChannelSummary> summaries;
  for (std::size_t channel = 0; channel < records.channels.size(); ++channel) {
    ChannelSummary summary{records.channels[channel], 0, kNaN, kNaN, 0};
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

double parse_time(const std::string& text, DateOrder order) {
  if (const std::optional<double> number = parse_number(text, '.')) return *number;
  const std::optional<double> day_first = parse_date(text, order == DateOrder::kAuto ? DateOrder::kDayFirst : order);
  const std::optional<double> month_first =
      parse_date(text, order == DateOrder::kAuto ? DateOrder::kMonthFirst : order);
  require(day_first || month_first, "--split-at: '", text, "' is neither a number nor a date");
  require(!day_first || !month_first || day_first == month_first, "--split-at: write '", text, "' as year-month-day");
  return day_first ? *day_first : *month_first;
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

}  // namespace

LoadedData load_data(const DataOptions& options) {
  require(options.window || !options.stride, "--stride needs --window");
  Records records = read_records(options);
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
    if (own_times) note_displaced(loaded, put_on_even_steps(series, width));
    for (std::size_t i = 0; own_times && i < series.size(); ++i) records.records[i].times = series[i].times;
    Windows windows = cut_windows(series, records.channels, std::move(labels), *options.window,
                                  options.stride.value_or(*options.window));
    loaded.data = std::move(windows.data);
    for (Index path = 0; path < loaded.data.paths(); ++path) {
      spans.add(records.records[windows.series[path]], loaded.data.first_rows[path],
                loaded.data.first_rows[path] + *options.window - 1);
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
  loaded.split = options.split_at
                     ? split_at(spans.begins, spans.ends, parse_time(*options.split_at, options.date_order))
                     : split_dataset(loaded.data);
  return loaded;
}

LoadedData load_paths(const DataOptions& options) {
  LoadedData loaded = load_data(options);
  require(!loaded.uncut, "the data is ", loaded.data.paths(), " long series of up to ", loaded.data.points(),
          " rows; cut it into paths with --window N, or name a column of path ids with --id");
  return loaded;
}

void print_summary(std::ostream& out, const LoadedData& loaded) {
  const Dataset& data = loaded.data;
  const Split& split = loaded.split;
  out << loaded.rows << " rows make " << data.paths() << (data.paths() == 1 ? " path of " : " paths of ")
      << data.points() << " points";
  if (!data.labels.empty()) out << ", with " << data.label_names.size() << " labels";
  if (!split.test.empty())
    out << ": " << split.train.size() << " to train on, " << split.validation.size() << " to validate and "
        << split.test.size() << " to test";
  out << '\n';
  const auto row = [&](const auto& name, const auto&... cells) {
    out << "  " << std::left << std::setw(20) << name << std::right;
    ((out << std::setw(14) << cells), ...) << '\n';
  };
  row("channel", "missing", "first", "last", "mean");
  for (const ChannelSummary& channel : loaded.channels)
    row(printable(channel.name), channel.missing, channel.first, channel.last, channel.mean);
  for (const std::string& note : loaded.notes) out << "note: " << printable(note) << '\n';
}

std::string summary_json(const LoadedData& loaded) {
  nlohmann::ordered_json json{{"rows", loaded.rows}, {"paths", loaded.data.paths()}, {"points", loaded.data.points()}};
  for (const ChannelSummary& channel : loaded.channels) {
    json["channels"].push_back({{"name", channel.name},
                                {"missing", channel.missing},
                                {"first", channel.first},
                                {"last", channel.last},
                                {"mean", channel.mean}});
  }
  json["labels"] = loaded.data.label_names;
  json["split"] = {{"train", loaded.split.train.size()},
                   {"validation", loaded.split.validation.size()},
                   {"test", loaded.split.test.size()}};
  json["notes"] = loaded.notes;
  // A note may quote a file's name, which can be any bytes.
  return json.dump(2, ' ', false, nlohmann::json::error_handler_t::replace);
}

}  // namespace fusde::cli
