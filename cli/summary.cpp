#include "summary.hpp"

#include <algorithm>
#include <iomanip>
#include <ostream>

#include <nlohmann/json.hpp>

#include <fusde/core/names.hpp>

namespace fusde::cli {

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

void print_description(std::ostream& out, const Description& description) {
  out << "Samples will be\n";
  for (Index i = 0; i < std::ssize(description.channels); ++i) {
    out << "  " << std::left << std::setw(19) << printable(description.channels[i].name) << ' '
        << printable(describe_in_words(description, i)) << '\n';
  }
  if (description.law.has_lengths) out << "  of different lengths, as the series are\n";
}

std::string summary_json(const LoadedData& loaded, const Description& description) {
  nlohmann::ordered_json json{{"rows", loaded.rows}, {"paths", loaded.data.paths()}, {"points", loaded.data.points()}};
  for (const ChannelSummary& channel : loaded.channels) {
    json["channels"].push_back({{"name", channel.name},
                                {"missing", channel.missing},
                                {"first", channel.first},
                                {"last", channel.last},
                                {"mean", channel.mean}});
  }
  for (Index i = 0; i < std::ssize(description.channels); ++i) {
    const auto summary = std::ranges::find(loaded.channels, description.channels[i].name, &ChannelSummary::name);
    json["channels"][summary - loaded.channels.begin()]["rules"] = describe_in_words(description, i);
  }
  json["labels"] = loaded.data.label_names;
  json["split"] = {{"train", loaded.split.train.size()},
                   {"validation", loaded.split.validation.size()},
                   {"test", loaded.split.test.size()}};
  json["notes"] = loaded.notes;
  for (const std::string& note : description.notes) json["notes"].push_back(note);
  // A note may quote a file's name, which can be any bytes.
  return json.dump(2, ' ', false, nlohmann::json::error_handler_t::replace);
}

}  // namespace fusde::cli
