#include <iostream>

#include <fusde/core/names.hpp>
#include <fusde/gan/table/text.hpp>
#include <fusde/kernels/devices.hpp>

#include "commands.hpp"
#include "summary.hpp"

namespace fusde::cli {
namespace {

std::vector<std::string> real_values_of(const Model& model) {
  std::vector<std::string> values;
  for (const Channel& channel : model.channels) {
    if (!channel.anchored || channel.scale == 0 || model.conditioning.context > 0) continue;
    if (channel.by_label.empty()) values.push_back(message(channel.name, ' ', shortest_text(channel.start)));
    for (std::size_t i = 0; i < channel.by_label.size(); ++i)
      values.push_back(message(channel.name, " of ", model.labels[i], ' ', shortest_text(channel.by_label[i].start)));
  }
  return values;
}

void inspect_model(const std::filesystem::path& file, bool json) {
  const Model model = Model::load(file, cpu_device());
  if (json) {
    std::cout << to_json_text(model) << '\n';
    return;
  }
  const auto list = [](const char* title, const auto& items) {
    if (!items.empty()) std::cout << title << printable(join(items, "; ")) << '\n';
  };
  std::cout << "A model of paths of " << model.times.size() << " points";
  if (model.conditioning.context > 0) std::cout << ", after " << model.conditioning.context << " of history";
  std::cout << '\n';
  list("Labels: ", model.labels);
  list("Conditions: ", model.conditioning.names);
  list("Read as gaps: ", model.reading.options.missing.value_or(std::vector<double>()));
  print_description(std::cout, model);
  list("Real values that it holds, to start from: ", real_values_of(model));
}

}  // namespace

void run(const InspectCommand& command) {
  const std::vector<std::filesystem::path>& files = command.data.files;
  if (files.size() == 1 && lowercase(files.front().extension().string()) == ".safetensors")
    return inspect_model(files.front(), command.json);
  const LoadedData loaded = load_data(command.data);
  const Description description = describe(loaded.data, loaded.split, command.transform, command.rules);
  if (command.json) {
    std::cout << summary_json(loaded, description) << '\n';
    return;
  }
  print_summary(std::cout, loaded);
  print_description(std::cout, description);
  for (const std::string& note : description.notes) std::cout << "note: " << printable(note) << '\n';
}

}  // namespace fusde::cli
