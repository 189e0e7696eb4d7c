#include <iostream>

#include <fusde/core/error.hpp>
#include <fusde/core/file.hpp>
#include <fusde/core/npy.hpp>
#include <fusde/gan/later_tables.hpp>
#include <fusde/gan/report.hpp>
#include <fusde/gan/table/text.hpp>

#include "commands.hpp"
#include "summary.hpp"

namespace fusde::cli {

void run(const EvaluateCommand& command) {
  const DevicePtr device = command.device.open();
  const bool from_samples = lowercase(command.model.extension().string()) == ".npy";
  const std::optional<Model> model = from_samples ? std::nullopt : std::optional(Model::load(command.model, device));
  const LoadedData loaded = load_paths(command.data, model ? std::optional(precedent_of(*model)) : std::nullopt);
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
