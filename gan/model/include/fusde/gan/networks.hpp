// The generator and the critic. Both are `dx = f dt + g dz`: z is Brownian for one, and a path of data for the other.
#pragma once

#include <map>
#include <span>
#include <string>

#include <fusde/autodiff/team.hpp>
#include <fusde/sde/solve.hpp>

namespace fusde {

struct Architecture {
  Index state = 16;
  Index width = 16;
  Index depth = 1;  ///< Hidden layers in each MLP.
  Index noise = 3;
  Index initial_noise = 5;
  Index channels = 1;
  Index conditions = 0;
  Activation activation = Activation::kLipswish;
  bool final_tanh = true;  ///< After the drift and the diffusion.
  Index jumps = 0;         ///< How many of the generator's noise channels also jump.
};

/// The four networks of one side. Copies share their parameters.
struct Networks {
  Mlp initial;
  NeuralFields fields;
  Mlp readout;

  static Networks random_generator(const Architecture& sizes, Seed seed, const DevicePtr& device);
  static Networks random_critic(const Architecture& sizes, Seed seed, const DevicePtr& device);
  /// From the arrays `SIDE.initial.*`, `SIDE.drift.*`, `SIDE.diffusion.*` and `SIDE.readout.*`.
  static Networks from_arrays(const std::map<std::string, Array>& arrays, const std::string& side,
                              Activation activation, bool final_tanh, const DevicePtr& device,
                              DType dtype = DType::kFloat32);
  std::map<std::string, Array> to_arrays(const std::string& side) const;

  /// In the order initial, drift, diffusion, readout.
  Vars parameters() const;
  Networks with_parameters(const Vars& parameters) const;
  /// The same parameters as constants, so that nothing is recorded for them.
  Networks detached() const;

  Index state() const { return fields.drift.layout().outputs(); }
  Index conditions() const { return fields.drift.layout().inputs() - 1 - state(); }
  Index control_channels() const { return fields.diffusion.layout().outputs() / state(); }
  const DevicePtr& device() const { return initial.parameters().value().device(); }
};

/// How a side is solved: one step for each step of `times`.
struct Stepping {
  TimeGrid times;
  Clock clock;
  Solver solver = Solver::kMidpoint;
  Route route = Route::kFused;
  double reversible_tolerance = SolveOptions().reversible_tolerance;
  GradientMode gradients = GradientMode::kBackpropagation;
  TeamPtr team;  ///< If given, its members share out the paths of each batch.
};

/// Conditions are [batch, conditions], or undefined if the networks take none. Paths are [batch, points, channels].
struct Generator {
  Networks networks;
  Stepping stepping;
  Var jumps;  ///< The laws that `with_jumps` takes, or undefined.

  static Generator random(const Architecture& sizes, const Stepping& stepping, Seed seed, const DevicePtr& device);

  Solution operator()(const Var& initial_noise, const Control& noise, const Var& condition = {}) const;
  /// Draws its own noise. With detached networks, a path's bits depend only on the seed, its index and its condition.
  Solution sample(Seed seed, PathRange paths, const Var& condition = {}) const;

  /// The state after one of the steps, given that step's increments, [batch, noise].
  Var advance(const Var& state, Index step, const Var& increments, const Var& condition = {}) const;

  Index jump_channels() const { return jumps.defined() ? jumps.shape()[0] : 0; }
  Index initial_noise_size() const { return networks.initial.layout().inputs() - networks.conditions(); }
  /// The normals of one step, with two for each channel that jumps.
  Index step_noise_size() const { return networks.control_channels() + 2 * jump_channels(); }
  /// The networks', then any jumps'.
  Vars parameters() const;
  Generator with_parameters(Vars parameters) const;
  Generator detached() const { return with_parameters(fusde::detached(parameters())); }
};

struct Critic {
  Networks networks;
  Stepping stepping;
  /// Multiplies the increments. The critic's slope grows with their quadratic variation, and this keeps it in hand.
  double control_scale = 1;

  /// One score for each path, [batch, 1]. If `lengths` is given, a path's later points affect nothing.
  Solution operator()(const Var& paths, const Var& condition = {}, std::span<const Index> lengths = {}) const;

  Critic detached() const { return {networks.detached(), stepping, control_scale}; }
};

}  // namespace fusde
