#include <filesystem>
#include <iostream>

#include <fusde/core/names.hpp>
#include <fusde/kernels/devices.hpp>

#include "commands.hpp"
#include "path_writer.hpp"
#include "text.hpp"

namespace fusde::cli {

namespace {

std::vector<double> read_history(DataOptions options, const Model& model) {
  require(options.files.empty() == (model.conditioning.context == 0),
          options.files.empty() ? "this model continues a history; give one with --history FILE"
                                : "this model was trained without --context, so it takes no --history");
  if (options.files.empty()) return {};
  if (options.channels.empty() && lowercase(options.files.front().extension().string()) != ".npy") {
    for (const ChannelScaling& channel : model.channels) options.channels.push_back(channel.name);
  }
  options.window = model.conditioning.context;  // so that an array is one series
  Records records = read_records(options);
  require<FileError>(records.records.size() == 1 && records.channels.size() == model.channels.size(),
                     options.files.front().string(), ": a history is one series of the model's ", model.channels.size(),
                     " channels, not ", records.records.size(), " of ", records.channels.size());
  for (const std::string& note : records.notes) std::cerr << "note: " << printable(note) << '\n';
  return std::move(records.records.front().values);
}

// Each process draws its share of the paths.
Array sample_in_team(const Model& model, PathRange paths, const SampleOptions& options, const TeamPtr& team) {
  const Shard shard(team, paths.count);
  Array own = model.sample({paths.first + shard.first(), shard.count()}, options);
  return shard.partial() ? shard.joined(Tensor(own, cpu_device())).value().to_array() : std::move(own);
}

}  // namespace

void run(const SampleCommand& command) {
  const TeamPtr team = command.device.join_team();
  const Model model = Model::load(command.model, command.device.open());
  SampleOptions options = command.options;
  options.history = read_history(command.history, model);
  PathSource source{.times = model.times,
                    .label_names = model.labels,
                    .values = [&](PathRange paths) { return sample_in_team(model, paths, options, team); },
                    .labels = [&](PathRange paths) { return model.labels_of(paths, options); },
                    .chunk = model.chunk_paths(),
                    .writes = team == nullptr || team->rank() == 0};
  for (const ChannelScaling& channel : model.channels) source.channels.push_back(channel.name);
  write_paths(command.out, command.paths, source);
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
