// The model file, which docs/formats.md specifies.
#include <algorithm>
#include <cmath>

#include <nlohmann/json.hpp>

#include <fusde/core/error.hpp>
#include <fusde/core/names.hpp>
#include <fusde/gan/file_format.hpp>
#include <fusde/gan/model.hpp>
#include <fusde/kernels/jumps.hpp>

namespace fusde {

namespace {

constexpr FileFormat kFormat{"fusde-model", kModelFormatVersion, 3};
constexpr const char* kJumpsTensor = "generator.jumps";

void check_finite(const Safetensors& content) {
  for (const auto& [name, array] : content.arrays) require(array.all_finite(), "tensor '", name, "' is not finite");
}

void check_consistent(const Model& model) {
  const Networks& networks = model.generator.networks;
  require(networks.readout.layout().layers() == 1 && networks.readout.layout().outputs() == std::ssize(model.channels),
          "the readout does not give the model's ", model.channels.size(), " channels");
  model.check();
  const Conditioning& conditioning = model.conditioning;
  const Var& jumps = model.generator.jumps;
  require(!jumps.defined() || (jumps.shape().size() == 2 && jumps.shape()[0] >= 1 &&
                               jumps.shape()[0] <= networks.control_channels() && jumps.shape()[1] == kJumpParameters),
          "the model's jumps do not fit its noise");
  require(networks.conditions() == std::ssize(model.labels) + conditioning.size(),
          "the networks do not take the model's ", model.labels.size(), " labels and ", conditioning.size(),
          " conditions");
  require(std::ssize(model.times) + (conditioning.context > 0 ? 1 : 0) == model.generator.stepping.times.points(),
          "the model's two lists of times differ in length");
}

// Versions 1 and 2 have no rules, no law and no reading, and version 1 no conditions.
nlohmann::json migrated(const nlohmann::json& config, int version) {
  nlohmann::json whole = nlohmann::json::parse(to_json_text({.channels = {{}}}));
  const nlohmann::json plain = whole["channels"][0];
  whole["channels"] = nlohmann::json::array();
  for (const nlohmann::json& old : config.at("channels")) {
    nlohmann::json& channel = whole["channels"].emplace_back(plain);
    for (const char* key : {"name", "warp", "knee", "anchored", "shift", "scale", "start"}) channel[key] = old.at(key);
  }
  for (const char* key : {"labels", "label_shares"}) whole[key] = config.at(key);
  for (const char* key : {"names", "context", "shifts", "gains"}) {
    if (version >= 2) whole["conditioning"][key] = config.at("conditioning").at(key);
  }
  return whole;
}

}  // namespace

Safetensors Model::to_content() const {
  check_consistent(*this);
  const Stepping& stepping = generator.stepping;
  const MlpLayout& drift = generator.networks.fields.drift.layout();
  nlohmann::json config{{"solver", name_of(kSolverNames, stepping.solver)},
                        {"activation", name_of(kActivationNames, drift.activation)},
                        {"final_tanh", drift.final_tanh},
                        {"state", generator.networks.state()},
                        {"noise", generator.networks.control_channels()},
                        {"clock_origin", stepping.clock.origin},
                        {"clock_rate", stepping.clock.rate}};
  config.update(nlohmann::json::parse(to_json_text(*this)));
  Safetensors content{
      generator.networks.to_arrays("generator"),
      {{"format", kFormat.name}, {"format_version", std::to_string(kModelFormatVersion)}, {"config", config.dump()}}};
  content.arrays["model_times"] = Array({stepping.times.points()}, stepping.times.times());
  if (generator.jumps.defined()) content.arrays[kJumpsTensor] = generator.jumps.value().to_array();
  content.arrays["data_times"] = Array({std::ssize(times)}, times);
  check_finite(content);
  seal(content);
  return content;
}

Model Model::from_content(const Safetensors& content, const DevicePtr& device) try {
  const int version = check_format(content, kFormat);
  check_finite(content);
  const nlohmann::json config = nlohmann::json::parse(entry(content.metadata, "config"));
  const auto activation =
      parse_name<Activation>("activation", kActivationNames, config.at("activation").get<std::string>());
  const Stepping stepping{TimeGrid(entry(content.arrays, "model_times").values<double>()),
                          {config.at("clock_origin").get<double>(), config.at("clock_rate").get<double>()},
                          parse_name<Solver>("solver", kTableauSolverNames, config.at("solver").get<std::string>())};
  Description description = description_from_json((version < 3 ? migrated(config, version) : config).dump());
  const Networks networks =
      Networks::from_arrays(content.arrays, "generator", activation, config.at("final_tanh").get<bool>(), device)
          .detached();
  Model model{std::move(description), {networks, stepping}};
  model.times = entry(content.arrays, "data_times").values<double>();
  const Index jump_tensors = version >= 2 && content.arrays.contains(kJumpsTensor) ? 1 : 0;
  if (jump_tensors > 0) model.generator.jumps = Tensor(content.arrays.at(kJumpsTensor).as(DType::kFloat32), device);
  check_consistent(model);
  require(config.at("state") == networks.state() && config.at("noise") == networks.control_channels() &&
              networks.to_arrays("generator").size() + 2 + jump_tensors == content.arrays.size(),
          "the model's tensors do not match its config");
  return model;
} catch (const nlohmann::json::exception& error) {
  throw std::invalid_argument(message("the model's config is malformed: ", error.what()));
}

void Model::save(const std::filesystem::path& path) const { write_safetensors(path, to_content()); }

Model Model::load(const std::filesystem::path& path, const DevicePtr& device) try {
  return from_content(read_safetensors(path), device);
} catch (const std::invalid_argument& error) {
  throw FileError(message(path.string(), ": ", error.what()));
}

}  // namespace fusde
