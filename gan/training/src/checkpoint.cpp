#include "checkpoint.hpp"

#include <sstream>

#include <nlohmann/json.hpp>

#include <fusde/kernels/backend.hpp>

#include <fusde/gan/file_format.hpp>

namespace fusde {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Validation, step, score, objective)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(TrainStatus, step, steps, warm_steps, extensions, best_step, rollbacks,
                                   skipped_updates, history)

namespace {

constexpr const char* kFormat = "fusde-checkpoint";
constexpr int kVersion = 1;

void check_settings(const std::string& saved, const std::string& current) {
  std::istringstream lines(saved);
  for (std::string line; std::getline(lines, line);) {
    require(("\n" + current).find("\n" + line + "\n") != std::string::npos, "the run was started with '", line,
            "', which differs from this one's settings");
  }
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

Safetensors write_checkpoint(const RunIdentity& identity, const RunState& now, const RunState& good) {
  Safetensors content{{},
                      {{"format", kFormat},
                       {"format_version", std::to_string(kVersion)},
                       {"data", identity.data},
                       {"settings", identity.settings}}};
  for (const auto& [name, state] : {std::pair{"now", &now}, {"good", &good}}) {
    content.metadata[name] = nlohmann::json(state->status).dump();
    for (std::size_t i = 0; i < state->tensors.size(); ++i)
      content.arrays[message(name, '.', i)] = state->tensors[i].to_array();
  }
  return content;
}

void read_checkpoint(const Safetensors& content, const RunIdentity& identity, RunState& now, RunState& good) try {
  check_format(content, kFormat, kVersion);
  require(entry(content.metadata, "data") == identity.data,
          "the run was started on other data, or with other options for reading it");
  check_settings(entry(content.metadata, "settings"), identity.settings);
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
