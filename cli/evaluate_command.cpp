#include <iostream>

#include <fusde/core/error.hpp>
#include <fusde/core/file.hpp>
#include <fusde/core/npy.hpp>
#include <fusde/gan/report.hpp>

#include "commands.hpp"
#include "text.hpp"

namespace fusde::cli {

void run(const InspectCommand& command) {
  const LoadedData loaded = load_data(command.data);
  if (command.json) {
    std::cout << summary_json(loaded) << '\n';
  } else {
    print_summary(std::cout, loaded);
  }
}

void run(const EvaluateCommand& command) {
  const DevicePtr device = command.device.open();
  const bool from_samples = lowercase(command.model.extension().string()) == ".npy";
  const std::optional<Model> model = from_samples ? std::nullopt : std::optional(Model::load(command.model, device));
  DataOptions data = command.data;
  if (model && data.context == 0) data.context = model->conditioning.context;
  if (model && data.conditions.empty()) data.conditions = model->conditioning.names;
  const LoadedData loaded = load_paths(data);
  print_summary(std::cerr, loaded);
  const Report report{command.model.string(),
                      model ? evaluate(*model, loaded.data, loaded.split, command.options)
                            : evaluate(read_npy(command.model), loaded.data, loaded.split, device, command.options),
                      loaded.notes};
  if (command.json) {
    std::cout << metrics_json(report);
  } else {
    print_metrics(std::cout, report.assessment);
  }
  if (command.report) write_file(*command.report, html_report(report));
}

}  // namespace fusde::cli
