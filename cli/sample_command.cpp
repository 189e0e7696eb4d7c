#include <filesystem>
#include <iostream>

#include <fusde/core/names.hpp>
#include <fusde/gan/later_tables.hpp>
#include <fusde/gan/table/text.hpp>
#include <fusde/kernels/devices.hpp>

#include "commands.hpp"
#include "path_writer.hpp"

namespace fusde::cli {
namespace {

void add_history(const DataOptions& options, const Model& model, SampleOptions& sampling) {
  require(options.files.empty() == (model.conditioning.context == 0),
          options.files.empty() ? "this model continues a history; give one with --history FILE"
                                : "this model was trained without --context, so it takes no --history");
  if (options.files.empty()) return;
  const auto add_tables = [&](TableReader& reader) { add_files(options, reader); };
  try {
    for (const std::string& note : read_history(model, options.table, sampling, add_tables))
      std::cerr << "note: " << printable(note) << '\n';
  } catch (const TableError& error) {
    throw FileError(error.what());
  } catch (const std::invalid_argument& error) {
    throw FileError(message(options.files.front().string(), ": ", error.what()));
  }
}

// Each process draws its share of the paths.
Array sample_in_team(const Model& model, PathRange paths, const SampleOptions& options, DType dtype,
                     const TeamPtr& team) {
  const Shard shard(team, paths.count);
  Array own = model.sample({paths.first + shard.first(), shard.count()}, options, dtype);
  return shard.partial() ? shard.joined(Tensor(own, cpu_device())).value().to_array() : std::move(own);
}

// Several columns of labels keep their names. Conditions are written only if they are drawn.
std::vector<PathColumns> path_columns(const Model& model, const SampleOptions& options) {
  std::vector<PathColumns> columns;
  const std::vector<std::string>& names = model.reading.options.labels;
  if (!model.labels.empty()) {
    columns.push_back({names.size() > 1 ? names : std::vector<std::string>{"label"}, [&](PathRange paths) {
                         std::vector<std::string> cells;
                         for (const Index label : model.labels_of(paths, options))
                           std::ranges::move(model.label_cells(label), std::back_inserter(cells));
                         return cells;
                       }});
  }
  if (options.conditions.empty() && !model.conditioning.names.empty()) {
    columns.push_back({model.conditioning.names, [&](PathRange paths) {
                         std::vector<std::string> cells;
                         for (const double value : model.conditions_of(paths, options))
                           cells.push_back(shortest_text(value));
                         return cells;
                       }});
  }
  return columns;
}

}  // namespace

void run(const SampleCommand& command) {
  const TeamPtr team = command.device.join_team();
  const Model model = Model::load(command.model, command.device.open());
  SampleOptions options = command.options;
  add_history(command.history, model, options);
  const bool csv = lowercase(command.out.extension().string()) == ".csv";
  const DType dtype = command.float64 || (csv && model.needs_float64()) ? DType::kFloat64 : DType::kFloat32;
  PathSource source{.categories = model.reading.categories,
                    .times = model.times,
                    .columns = path_columns(model, options),
                    .dtype = dtype,
                    .values = [&](PathRange paths) { return sample_in_team(model, paths, options, dtype, team); },
                    .may_end = model.law.has_lengths,
                    .chunk = model.chunk_paths(),
                    .writes = team == nullptr || team->rank() == 0};
  for (const Channel& channel : model.channels) source.channels.push_back(channel.name);
  write_paths(command.out, command.paths, source);
  for (const std::string& caution : source.writes ? model.cautions(options, dtype) : std::vector<std::string>())
    std::cerr << "note: " << printable(caution) << '\n';
}

void run(const SimulateCommand& command) {
  write_paths(
      command.out, command.paths,
      {.channels = {"x"},
       .times = TimeGrid::uniform(0, static_cast<double>(command.points - 1), command.points).times(),
       .values = [&](PathRange paths) { return simulate(command.process, command.seed, paths, command.points); },
       .chunk = std::clamp<Index>((Index{1} << 20) / std::max<Index>(1, command.points), 1, 16384)});
}

}  // namespace fusde::cli
