#include <fusde/gan/table/precedent.hpp>

#include <algorithm>

#include <fusde/core/error.hpp>
#include <fusde/gan/dataset.hpp>
#include <fusde/gan/table/text.hpp>

namespace fusde {
namespace {

void inherit_common(TableOptions& given, const Precedent& precedent) {
  const TableOptions& earlier = precedent.reading.options;
  if (given.context == 0) given.context = precedent.context;
  given.conditions = given.conditions.empty() ? precedent.conditions : precedent.in_own_order(given.conditions);
  if (!given.missing) given.missing = earlier.missing;
  if (given.gap_texts.empty()) given.gap_texts = earlier.gap_texts;
  if (given.date_order == DateOrder::kAuto) given.date_order = earlier.date_order;
  if (given.clock == RowClock::kAuto) given.clock = earlier.clock;
  if (!given.split_at) given.split_at = earlier.split_at;
}

void inherit_windows(TableOptions& given, const TableOptions& earlier) {
  if (!given.window) given.window = earlier.window;
  if (!given.stride && given.window == earlier.window) given.stride = earlier.stride;
}

}  // namespace

TableOptions Precedent::complete(TableOptions given, const Table& table) const {
  const TableOptions& earlier = reading.options;
  inherit_common(given, *this);
  if (for_history && !table.has_all(given.conditions)) given.conditions.clear();
  // A lone column, such as a pandas Series, can only be the one channel.
  const bool lone = channels.size() == 1 && std::ranges::count(table.columns, false, &Column::is_index) == 1;
  if (given.channels.empty() && (table.has_all(channels) || (for_history && !lone))) given.channels = channels;
  if (given.time.empty() && (earlier.time == std::vector<std::string>{"none"} || table.has_all(earlier.time)))
    given.time = earlier.time;
  if (given.labels.empty() && table.has_all(earlier.labels)) given.labels = earlier.labels;
  if (!given.id && earlier.id && table.find(*earlier.id)) given.id = earlier.id;
  if (!given.id) given.id = sampled_path_column(table);
  const bool already_paths = given.id && !(earlier.id && same_name(*given.id, *earlier.id));
  if (!already_paths || given.window) inherit_windows(given, earlier);
  return given;
}

TableOptions Precedent::complete(TableOptions given, const Shape& shape) const {
  inherit_common(given, *this);
  if (for_history) given.conditions.clear();
  const bool already_paths = shape.size() > 2 || (shape.size() == 2 && channels.size() == 1 && shape[1] == points);
  if (!already_paths || given.window) inherit_windows(given, reading.options);
  // The channels that were picked from a wider array are picked again.
  const Index width = shape.size() > 2 || (shape.size() == 2 && (given.window || for_history)) ? shape.back() : 1;
  Table outline;
  for (Index i = 0; i < std::min(width, kMaxChannels); ++i) outline.columns.push_back({message('x', i)});
  if (given.channels.empty() && width > std::ssize(channels) + std::ssize(given.conditions) &&
      !reading.options.channels.empty() && outline.has_all(channels))
    given.channels = channels;
  return given;
}

std::vector<std::string> Precedent::in_own_order(std::vector<std::string> given_conditions) const {
  if (std::ranges::is_permutation(given_conditions, conditions, same_name)) return conditions;
  return given_conditions;
}

std::optional<std::string> sampled_path_column(const Table& table) {
  const std::vector<Column>& columns = table.columns;
  if (columns.size() > 2 && columns[0].name == "path" && columns[1].name == "time") return "path";
  return std::nullopt;
}

}  // namespace fusde
