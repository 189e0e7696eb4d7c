// From files to records and paths, and a summary of what was understood.
#include "data_input.hpp"

#include <algorithm>
#include <iomanip>
#include <ostream>

#include <nlohmann/json.hpp>

#include <fusde/core/error.hpp>
#include <fusde/core/npy.hpp>

#include "console.hpp"
#include "csv_records.hpp"
#include "table/numbers.hpp"
#include "text.hpp"

namespace fusde::cli {
namespace {

double parse_time(const std::string& text, DateOrder order) {
  if (const std::optional<double> number = parse_number(text, '.')) return *number;
  const std::optional<double> day_first = parse_date(text, order == DateOrder::kAuto ? DateOrder::kDayFirst : order);
  const std::optional<double> month_first =
      parse_date(text, order == DateOrder::kAuto ? DateOrder::kMonthFirst : order);
  require(day_first || month_first, "--split-at: '", text, "' is neither a number nor a date");
  require(!day_first || !month_first || day_first == month_first, "--split-at: write '", text, "' as year-month-day");
  return day_first ? *day_first : *month_first;
}

void read_npy_records(const std::filesystem::path& file, const DataOptions& options, Records& into) {
  require(!options.label && !options.id && options.time.empty(), "an array has no columns for --label, --id or --time");
  std::vector<std::string> chosen;
  for (const std::string& name : options.channels) chosen.push_back(lowercase(name));
  into.add_array(read_npy(file), options.window.has_value(), chosen);
}

}  // namespace

Records read_records(const DataOptions& options) {
  Records result;
  for (const std::filesystem::path& file : options.files) {
    try {
      (lowercase(file.extension().string()) == ".npy" ? read_npy_records : read_csv_records)(file, options, result);
    } catch (const std::invalid_argument& error) {
      throw FileError(message(file.string(), ": ", error.what()));
    }
  }
  result.tidy(options.missing);
  return result;
}

LoadedData load_data(DataOptions options) {
  if (!options.channels.empty()) std::ranges::copy(options.conditions, std::back_inserter(options.channels));
  Records records = read_records(options);
  for (std::string& condition : options.conditions) {
    for (const std::string& column : records.channels) {
      if (lowercase(column) == lowercase(trimmed(condition))) condition = column;
    }
  }
  std::optional<double> split_time;
  if (options.split_at) split_time = parse_time(*options.split_at, options.date_order);
  return cut_records(std::move(records),
                     {options.window, options.stride, options.context, options.conditions, options.clock}, split_time);
}

LoadedData load_paths(const DataOptions& options) {
  LoadedData loaded = load_data(options);
  loaded.require_paths();
  return loaded;
}

void print_summary(std::ostream& out, const LoadedData& loaded) {
  const Dataset& data = loaded.data;
  const Split& split = loaded.split;
  out << loaded.rows << " rows make " << data.paths() << (data.paths() == 1 ? " path of " : " paths of ")
      << data.points() << " points";
  if (data.context > 0) out << ", of which " << data.context << " are history";
  if (!data.conditions.empty()) out << ", conditioned on " << printable(join(data.condition_names));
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
