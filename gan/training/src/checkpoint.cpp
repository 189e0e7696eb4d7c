#include "checkpoint.hpp"

#include <sstream>

#include <nlohmann/json.hpp>

#include <fusde/gan/file_format.hpp>
#include <fusde/kernels/backend.hpp>

namespace fusde {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Validation, step, score, objective)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(TrainStatus, step, steps, warm_steps, extensions, best_step, rollbacks,
                                   skipped_updates, history)

namespace {

constexpr FileFormat kFormat{"fusde-checkpoint", 2, 2};

void check_settings(const std::string& saved, const std::string& current) {
  std::istringstream lines(saved);
  for (std::string line; std::getline(lines, line);) {
    require(("\n" + current).find("\n" + line + "\n") != std::string::npos, "the run was started with '", line,
            "', which differs from this one's settings");
  }
  require(saved.find("\nrule = ") != std::string::npos || current.find("\nrule = ") == std::string::npos,
          "the run was started without rules");
}

TrainStatus checked_status(const Safetensors& content, const std::string& name, const RunState& state) {
  for (std::size_t i = 0; i < state.tensors.size(); ++i) {
    const Array& array = entry(content.arrays, message(name, '.', i));
    require(array.shape() == state.tensors[i].shape() && array.dtype() == state.tensors[i].dtype(), "tensor '", name,
            '.', i, "' has shape ", array.shape(), ", and this run needs ", state.tensors[i].shape());
  }
  auto status = nlohmann::json::parse(entry(content.metadata, name)).get<TrainStatus>();
  require(status.steps < Index{1} << 48 && status.warm_steps >= 0 && status.warm_steps <= status.steps &&
              status.extensions >= 0 && status.extensions <= 8 && status.step >= 0 && status.step <= status.steps &&
              status.rollbacks >= 0 && status.rollbacks < 64 && status.skipped_updates >= 0,
          "the checkpoint's counts do not fit each other");
  return status;
}

}  // namespace

Safetensors write_checkpoint(const Description& description, const TrainSettings& settings, bool trains_on_all,
                             const RunState& now, const RunState& good) {
  Safetensors content{{},
                      {{"format", kFormat.name},
                       {"format_version", std::to_string(kFormat.newest)},
                       {"description", to_json_text(description)},
                       {"split", trains_on_all ? "none" : "held out"},
                       {"settings", to_config(settings)}}};
  for (const auto& [name, state] : {std::pair{"now", &now}, {"good", &good}}) {
    content.metadata[name] = nlohmann::json(state->status).dump();
    for (std::size_t i = 0; i < state->tensors.size(); ++i)
      content.arrays[message(name, '.', i)] = state->tensors[i].to_array();
  }
  seal(content);
  return content;
}

Premises read_premises(const Safetensors& content, const Dataset& data, const Split& split,
                       const TrainSettings& given) {
  if (check_format(content, kFormat) == 1) return migrated_premises(content, data, split, given);
  Premises premises{description_from_json(entry(content.metadata, "description")), split, given};
  if (entry(content.metadata, "split") == "none") premises.split = {evenly_spaced(data.paths(), data.paths())};
  require(premises.description.fingerprint == fingerprint(data, premises.split), kOtherData);
  require(premises.description.channels.size() == data.channels.size() &&
              premises.description.labels == data.label_names &&
              premises.description.conditioning.context == data.context &&
              premises.description.conditioning.names.size() == data.condition_names.size(),
          "the checkpoint's description does not fit its data");
  return premises;
}

TableOptions reading_for(const Safetensors& checkpoint, TableOptions options) {
  // Version 1's runs looked for no sentinels, and took no steps as equal that were not.
  TableOptions then{.clock = RowClock::kExact, .missing = std::vector<double>()};
  if (check_format(checkpoint, kFormat) > 1)
    then = description_from_json(entry(checkpoint.metadata, "description")).reading.options;
  if (!options.missing) options.missing = then.missing;
  const bool own_times =
      options.clock == RowClock::kTime || (options.clock == RowClock::kAuto && options.id && !options.window);
  if (own_times && then.clock == RowClock::kExact) options.clock = RowClock::kExact;
  return options;
}

void read_states(const Safetensors& content, const TrainSettings& settings, RunState& now, RunState& good) try {
  check_settings(entry(content.metadata, "settings"), to_config(settings));
  const TrainStatus status = checked_status(content, "now", now);
  good.status = checked_status(content, "good", good);
  now.status = status;
  for (const auto& [name, state] : {std::pair{"now", &now}, {"good", &good}}) {
    for (std::size_t i = 0; i < state->tensors.size(); ++i) {
      assign(state->tensors[i], Tensor(content.arrays.at(message(name, '.', i)), state->tensors[i].device()));
    }
  }
} catch (const nlohmann::json::exception& error) {
  throw std::invalid_argument(message("the checkpoint's status is malformed: ", error.what()));
}

}  // namespace fusde
