#include <fusde/gan/networks.hpp>

#include <algorithm>
#include <cmath>
#include <utility>

#include <fusde/autodiff/ops.hpp>
#include <fusde/core/error.hpp>
#include <fusde/sde/jumps.hpp>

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

Solution solve_fields(const Networks& networks, const Stepping& stepping, const Var& start, const TimeGrid& times,
                      const Control& control, SolveOptions options) {
  options.solver = stepping.solver;
  options.clock = stepping.clock;
  options.route = stepping.route;
  options.reversible_tolerance = stepping.reversible_tolerance;
  options.gradients = stepping.gradients;
  // Non-finite values are left to the optimiser's guard, which does not wait for the device.
  options.check_finite = false;
  const Calculus calculus = traits_of(stepping.solver).ito ? Calculus::kIto : Calculus::kStratonovich;
  return solve({networks.fields.drift, networks.fields.diffusion, Noise::kGeneral, calculus}, start, times, control,
               options);
}

Solution run(const Networks& networks, const Stepping& stepping, const Var& initial_input, const Control& control,
             const Var& condition, Save save) {
  const Var start = networks.initial(concat({initial_input, condition}, 1), /*fixed_order=*/true);
  return solve_fields(networks, stepping, start, stepping.times, control,
                      {.save = save, .condition = condition, .readout = networks.readout});
}

// Joins the members' parts. If one finds reversible Heun unstable on its own paths, all must throw, or the others would
// wait for it for ever.
Solution solve_in_team(const Stepping& stepping, const Shard& shard, const std::function<Solution()>& part) {
  Solution solution{};
  std::string fault;
  try {
    solution = part();
  } catch (const NumericalError& error) {
    if (stepping.solver != Solver::kReversibleHeun) throw;
    fault = error.what();
  }
  if (stepping.solver == Solver::kReversibleHeun &&
      std::ranges::max(gather_numbers(*stepping.team, fault.empty() ? 0 : 1)) > 0)
    throw NumericalError(fault.empty() ? "reversible Heun is unstable on another process's paths" : fault);
  solution.values = shard.joined(solution.values);
  return solution;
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

Networks Networks::detached() const { return with_parameters(fusde::detached(parameters())); }

Generator Generator::random(const Architecture& sizes, const Stepping& stepping, Seed seed, const DevicePtr& device) {
  require(sizes.jumps >= 0 && sizes.jumps <= sizes.noise, "the channels that jump must be from 0 to the ", sizes.noise,
          " of the noise, not ", sizes.jumps);
  Generator generator{Networks::random_generator(sizes, seed, device), stepping};
  // At first, about one step in twenty has a jump, of three typical steps.
  const double step = (stepping.times.back() - stepping.times.front()) / static_cast<double>(stepping.times.steps());
  std::vector<double> laws;
  for (Index i = 0; i < sizes.jumps; ++i)
    laws.insert(laws.end(), {std::log(0.05 / step), 0, std::log(3 * std::sqrt(step))});
  if (sizes.jumps > 0)
    generator.jumps = Var::leaf(
        generator.networks.readout.parameters().value().holding({sizes.jumps, kJumpParameters}, std::move(laws)));
  return generator;
}

Vars Generator::parameters() const {
  Vars all = networks.parameters();
  if (jumps.defined()) all.push_back(jumps);
  return all;
}

Generator Generator::with_parameters(Vars parameters) const {
  Var laws;
  if (jumps.defined() && !parameters.empty()) {
    laws = parameters.back();
    parameters.pop_back();
  }
  return {networks.with_parameters(parameters), stepping, laws};
}

Var Generator::advance(const Var& state, Index step, const Var& increments, const Var& condition) const {
  return solve_fields(
             networks, stepping, state, TimeGrid({stepping.times[step], stepping.times[step + 1]}),
             Control::from_increments(reshape(increments, {state.shape().at(0), 1, networks.control_channels()})),
             {.save = Save::kLastPoint, .condition = condition})
      .values;
}

Solution Generator::operator()(const Var& initial_noise, const Control& noise, const Var& condition) const {
  return run(networks, stepping, initial_noise, noise, condition, Save::kEveryPoint);
}

Solution Generator::sample(Seed seed, PathRange paths, const Var& condition) const {
  if (const Shard shard(stepping.team, paths.count); shard.partial()) {
    Generator alone = with_parameters(shard.shared(parameters()));
    alone.stepping.team = nullptr;
    return solve_in_team(stepping, shard, [&] {
      return alone.sample(seed, {paths.first + shard.first(), shard.count()}, shard.own(condition));
    });
  }
  const Tensor& like = networks.initial.parameters().value();
  const Tensor initial_noise =
      standard_normal(split_seed(seed, kInitialNoise), paths, initial_noise_size(), like.device(), like.dtype());
  BrownianInterval motion(stepping.times, step_noise_size(), split_seed(seed, kBrownianNoise));
  if (!jumps.defined()) return (*this)(initial_noise, Control::brownian(motion, paths.first), condition);
  const Var increments = with_jumps(motion.increments(stepping.times, paths, like.device()), stepping.times, jumps);
  return (*this)(initial_noise, Control::from_increments(increments), condition);
}

Solution Critic::operator()(const Var& paths, const Var& condition, std::span<const Index> lengths) const {
  require(paths.shape().size() == 3, "paths must be [batch, points, channels], not ", paths.shape());
  require(lengths.empty() || std::ssize(lengths) == paths.shape()[0], lengths.size(), " lengths for ", paths.shape()[0],
          " paths");
  if (const Shard shard(stepping.team, paths.shape()[0]); shard.partial()) {
    Critic alone{networks.with_parameters(shard.shared(networks.parameters())), stepping, control_scale};
    alone.stepping.team = nullptr;
    return solve_in_team(stepping, shard, [&] {
      return alone(shard.own(paths), shard.own(condition),
                   lengths.empty() ? lengths : lengths.subspan(shard.first(), shard.count()));
    });
  }
  const Var first = reshape(slice(paths, 1, 0, 1), {paths.shape()[0], paths.shape()[2]});
  const Control control = Control::linear(control_scale == 1 ? paths : control_scale * paths);
  if (lengths.empty()) return run(networks, stepping, first, control, condition, Save::kLastPoint);

  const Index points = paths.shape()[1];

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
