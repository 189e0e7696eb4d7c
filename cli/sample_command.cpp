#include <filesystem>

#include <fusde/core/error.hpp>

#include "commands.hpp"
#include "path_writer.hpp"

namespace fusde::cli {

void run(const SampleCommand& command) {
  const Model model = Model::load(command.model, command.device.open());
  PathSource source{.times = model.times,
                    .label_names = model.labels,
                    .values = [&](PathRange paths) { return model.sample(paths, command.options); },
                    .labels = [&](PathRange paths) { return model.labels_of(paths, command.options); }};
  for (const ChannelScaling& channel : model.channels) source.channels.push_back(channel.name);
  write_paths(command.out, command.paths, source);
}

void run(const SimulateCommand& command) {
  write_paths(
      command.out, command.paths,
      {.channels = {"x"},
       .times = TimeGrid::uniform(0, static_cast<double>(command.points - 1), command.points).times(),
       .values = [&](PathRange paths) { return simulate(command.process, command.seed, paths, command.points); }});
}

}  // namespace fusde::cli
