#include <fusde/gan/networks.hpp>

#include <fusde/autodiff/ops.hpp>
#include <fusde/core/error.hpp>

#include "streams.hpp"

namespace fusde {
namespace {

Networks random_networks(const Architecture& sizes, Index initial_inputs, Index control_channels, Index outputs,
                         Seed seed, const DevicePtr& device) {
  require(sizes.depth >= 0 && sizes.depth <= 1024, "the depth must be from 0 to 1024, not ", sizes.depth);
  std::uint64_t made = 0;
  const auto make = [&](Index inputs, Index depth, Index network_outputs, bool final_tanh) {
    MlpLayout layout{std::vector<Index>(depth + 2, sizes.width), sizes.activation, final_tanh};
    layout.sizes.front() = inputs;
    layout.sizes.back() = network_outputs;
    return Mlp::random(layout, split_seed(seed, made++), device);
  };
  const Index field_inputs = 1 + sizes.state + sizes.conditions;
  return {make(initial_inputs + sizes.conditions, sizes.depth, sizes.state, false),
          {make(field_inputs, sizes.depth, sizes.state, sizes.final_tanh),
           make(field_inputs, sizes.depth, sizes.state * control_channels, sizes.final_tanh)},
          make(sizes.state, 0, outputs, false)};
}

Solution run(const Networks& networks, const Stepping& stepping, const Var& initial_input, const Control& control,
             const Var& condition, Save save) {
  const Var start = networks.initial(concat({initial_input, condition}, 1), /*fixed_order=*/true);
  const Calculus calculus = traits_of(stepping.solver).ito ? Calculus::kIto : Calculus::kStratonovich;
  // Non-finite values are left to the optimiser's guard, which does not wait for the device.
  return solve({networks.fields.drift, networks.fields.diffusion, Noise::kGeneral, calculus}, start, stepping.times,
               control,
               {.solver = stepping.solver,
                .save = save,
                .condition = condition,
                .readout = networks.readout,
                .clock = stepping.clock,
                .route = stepping.route,
                .reversible_tolerance = stepping.reversible_tolerance,
                .check_finite = false,
                .gradients = stepping.gradients});
}

}  // namespace

Networks Networks::random_generator(const Architecture& sizes, Seed seed, const DevicePtr& device) {
  return random_networks(sizes, sizes.initial_noise, sizes.noise, sizes.channels, seed, device);
}

Networks Networks::random_critic(const Architecture& sizes, Seed seed, const DevicePtr& device) {
  return random_networks(sizes, sizes.channels, sizes.channels, 1, seed, device);
}

Networks Networks::from_arrays(const std::map<std::string, Array>& arrays, const std::string& side,
                               Activation activation, bool final_tanh, const DevicePtr& device, DType dtype) {
  const auto read = [&](const char* name, bool ends_in_tanh) {
    return Mlp::from_arrays(arrays, side + name, activation, ends_in_tanh, device, dtype);
  };
  Networks networks{
      read(".initial", false), {read(".drift", final_tanh), read(".diffusion", final_tanh)}, read(".readout", false)};
  const Index state = networks.state();
  const MlpLayout& diffusion = networks.fields.diffusion.layout();
  require(networks.conditions() >= 0 && networks.initial.layout().inputs() > networks.conditions() &&
              networks.initial.layout().outputs() == state && networks.readout.layout().inputs() == state &&
              diffusion.inputs() == networks.fields.drift.layout().inputs() && diffusion.outputs() % state == 0,
          "the sizes of the ", side, "'s networks do not fit each other");
  return networks;
}

std::map<std::string, Array> Networks::to_arrays(const std::string& side) const {
  std::map<std::string, Array> arrays = initial.to_arrays(side + ".initial");
  arrays.merge(fields.drift.to_arrays(side + ".drift"));
  arrays.merge(fields.diffusion.to_arrays(side + ".diffusion"));
  arrays.merge(readout.to_arrays(side + ".readout"));
  return arrays;
}

Vars Networks::parameters() const {
  return {initial.parameters(), fields.drift.parameters(), fields.diffusion.parameters(), readout.parameters()};
}

Networks Networks::with_parameters(const Vars& parameters) const {
  require(parameters.size() == 4, "four networks take four parameter vectors, not ", parameters.size());
  return {initial.with_parameters(parameters[0]),
          {fields.drift.with_parameters(parameters[1]), fields.diffusion.with_parameters(parameters[2])},
          readout.with_parameters(parameters[3])};
}

Networks Networks::detached() const {
  Vars constants = parameters();
  for (Var& parameter : constants) parameter = parameter.detached();
  return with_parameters(constants);
}

Solution Generator::operator()(const Var& initial_noise, const Control& noise, const Var& condition) const {
  return run(networks, stepping, initial_noise, noise, condition, Save::kEveryPoint);
}

Solution Generator::sample(Seed seed, PathRange paths, const Var& condition) const {
  const Tensor& like = networks.initial.parameters().value();
  const Index size = networks.initial.layout().inputs() - networks.conditions();
  const Tensor initial_noise =
      standard_normal(split_seed(seed, kInitialNoise), paths, size, like.device(), like.dtype());
  BrownianInterval motion(stepping.times, networks.control_channels(), split_seed(seed, kBrownianNoise));
  return (*this)(initial_noise, Control::brownian(motion, paths.first), condition);
}

Solution Critic::operator()(const Var& paths, const Var& condition, std::span<const Index> lengths) const {
  require(paths.shape().size() == 3, "paths must be [batch, points, channels], not ", paths.shape());
  const Var first = reshape(slice(paths, 1, 0, 1), {paths.shape()[0], paths.shape()[2]});
  const Control control = Control::linear(control_scale == 1 ? paths : control_scale * paths);
  if (lengths.empty()) return run(networks, stepping, first, control, condition, Save::kLastPoint);

  const Index points = paths.shape()[1];
  require(std::ssize(lengths) == paths.shape()[0], lengths.size(), " lengths for ", paths.shape()[0], " paths");
  std::vector<Index> last_points;
  for (const Index length : lengths) {
    require(length >= 1 && length <= points, "a path of ", points, " points cannot have length ", length);
    last_points.push_back(std::ssize(last_points) * points + length - 1);
  }
  const Solution all = run(networks, stepping, first, control, condition, Save::kEveryPoint);
  return {take(reshape(all.values, {paths.shape()[0] * points, all.values.shape()[2]}), 0, std::move(last_points)),
          all.route};
}

}  // namespace fusde
