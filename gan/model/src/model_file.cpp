// The model file, which docs/formats.md specifies.
#include <algorithm>
#include <cmath>

#include <nlohmann/json.hpp>

#include <fusde/core/error.hpp>
#include <fusde/core/names.hpp>
#include <fusde/gan/model.hpp>
#include <fusde/kernels/jumps.hpp>

#include <fusde/gan/file_format.hpp>

namespace fusde {

static void to_json(nlohmann::json& json, Warp warp) { json = name_of(kWarpNames, warp); }
static void from_json(const nlohmann::json& json, Warp& warp) {
  warp = parse_name<Warp>("warp", kWarpNames, json.get<std::string>());
}
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(ChannelScaling, name, warp, knee, anchored, shift, scale, start)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Conditioning, names, context, shifts, gains)

namespace {

constexpr const char* kFormat = "fusde-model";
constexpr const char* kJumpsTensor = "generator.jumps";

void check_finite(const Safetensors& content) {
  for (const auto& [name, array] : content.arrays) require(array.all_finite(), "tensor '", name, "' is not finite");
}

void check_consistent(const Model& model) {
  const Networks& networks = model.generator.networks;
  require(networks.readout.layout().layers() == 1 && networks.readout.layout().outputs() == std::ssize(model.channels),
          "the readout does not give the model's ", model.channels.size(), " channels");
  const Conditioning& conditioning = model.conditioning;
  require(conditioning.context >= 0 && conditioning.context <= kMaxSteps &&
              conditioning.shifts.size() == conditioning.gains.size() &&
              conditioning.size() == conditioning.feature_count(std::ssize(model.channels)) &&
              (conditioning.context == 0 || std::ranges::all_of(model.channels, &ChannelScaling::anchored)),
          "the model's conditions do not fit its channels");
  const Var& jumps = model.generator.jumps;
  require(!jumps.defined() || (jumps.shape().size() == 2 && jumps.shape()[0] >= 1 &&
                               jumps.shape()[0] <= networks.control_channels() && jumps.shape()[1] == kJumpParameters),
          "the model's jumps do not fit its noise");
  require(networks.conditions() == std::ssize(model.labels) + conditioning.size() &&
              model.labels.size() == model.label_shares.size(),
          "the networks do not take the model's ", model.labels.size(), " labels and ", conditioning.size(),
          " conditions");
  require(std::ssize(model.times) + (conditioning.context > 0 ? 1 : 0) == model.generator.stepping.times.points(),
          "the model's two lists of times differ in length");
  require(std::ranges::all_of(model.label_shares, [](double share) { return std::isfinite(share) && share >= 0; }),
          "a label's share is negative or not finite");
  for (const ChannelScaling& channel : model.channels) {
    require(std::isfinite(channel.shift + channel.scale + channel.start) && channel.knee > 0, "the scaling of '",
            channel.name, "' is not valid");
  }
}

}  // namespace

Safetensors Model::to_content() const {
  check_consistent(*this);
  const Stepping& stepping = generator.stepping;
  const MlpLayout& drift = generator.networks.fields.drift.layout();
  const nlohmann::json config{{"solver", name_of(kSolverNames, stepping.solver)},
                              {"activation", name_of(kActivationNames, drift.activation)},
                              {"final_tanh", drift.final_tanh},
                              {"state", generator.networks.state()},
                              {"noise", generator.networks.control_channels()},
                              {"clock_origin", stepping.clock.origin},
                              {"clock_rate", stepping.clock.rate},
                              {"channels", channels},
                              {"labels", labels},
                              {"label_shares", label_shares},
                              {"conditioning", conditioning}};
  Safetensors content{
      generator.networks.to_arrays("generator"),
      {{"format", kFormat}, {"format_version", std::to_string(kModelFormatVersion)}, {"config", config.dump()}}};
  content.arrays["model_times"] = Array({stepping.times.points()}, stepping.times.times());
  if (generator.jumps.defined()) content.arrays[kJumpsTensor] = generator.jumps.value().to_array();
  content.arrays["data_times"] = Array({std::ssize(times)}, times);
  check_finite(content);
  return content;
}

Model Model::from_content(const Safetensors& content, const DevicePtr& device) try {
  const int version = check_format(content, kFormat, kModelFormatVersion);
  check_finite(content);
  const nlohmann::json config = nlohmann::json::parse(entry(content.metadata, "config"));
  const auto activation =
      parse_name<Activation>("activation", kActivationNames, config.at("activation").get<std::string>());
  Model model{
      {Networks::from_arrays(content.arrays, "generator", activation, config.at("final_tanh").get<bool>(), device)
           .detached(),
       {TimeGrid(entry(content.arrays, "model_times").values<double>()),
        {config.at("clock_origin").get<double>(), config.at("clock_rate").get<double>()},
        parse_name<Solver>("solver", kTableauSolverNames, config.at("solver").get<std::string>())}},
      config.at("channels").get<std::vector<ChannelScaling>>(),
      entry(content.arrays, "data_times").values<double>(),
      config.at("labels").get<std::vector<std::string>>(),
      config.at("label_shares").get<std::vector<double>>(),
      version >= 2 ? config.at("conditioning").get<Conditioning>() : Conditioning()};
  const Index jump_tensors = version >= 2 && content.arrays.contains(kJumpsTensor) ? 1 : 0;
  if (jump_tensors > 0) model.generator.jumps = Tensor(content.arrays.at(kJumpsTensor).as(DType::kFloat32), device);
  check_consistent(model);
  const Networks& networks = model.generator.networks;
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
