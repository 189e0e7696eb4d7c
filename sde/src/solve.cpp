#include <fusde/sde/solve.hpp>

#include <algorithm>
#include <cmath>
#include <utility>

#include <fusde/autodiff/ops.hpp>
#include <fusde/core/error.hpp>

#include "routes.hpp"

namespace fusde {
namespace {

void check_network(const char* name, const Mlp& network, const Var& start, Index inputs, Index outputs) {
  require(network.parameters().defined(), "[solve] the ", name, " is empty");
  require_alike("solve", start.value(), network.parameters().value());
  const MlpLayout& layout = network.layout();
  require(layout.inputs() == inputs && layout.outputs() == outputs, "[solve] the ", name, " must map ", inputs,
          " inputs to ", outputs, " outputs, not ", layout.inputs(), " to ", layout.outputs());
}

void check_batched(const char* name, const Var& value, std::size_t rank, const Var& start) {
  if (!value.defined()) return;
  require_alike("solve", start.value(), value.value());
  require(value.shape().size() == rank && value.shape()[0] == start.shape()[0], "[solve] the ", name, " has shape ",
          value.shape(), ", which does not suit a batch of ", start.shape()[0]);
}

void check(const NeuralFields& fields, const Var& start, const TimeGrid& times, const Control& control,
           const SolveOptions& options) {
  require(start.shape().size() == 2 && start.value().count() > 0, "[solve] the start must be [batch, state], not ",
          start.shape());
  check_batched("condition", options.condition, 2, start);
  check_batched("control", control.increments(), 3, start);
  require(control.steps() == times.steps(), "[solve] the control has ", control.steps(), " steps, and the times ",
          times.steps());
  const Index state = start.shape()[1];
  const Index inputs = 1 + state + (options.condition.defined() ? options.condition.shape()[1] : 0);
  check_network("drift", fields.drift, start, inputs, state);
  check_network("diffusion", fields.diffusion, start, inputs, state * control.channels());
  if (options.readout) {
    require(options.readout->parameters().defined(), "[solve] the readout is empty");
    check_network("readout", *options.readout, start, state, options.readout->layout().outputs());
  }
}

bool can_fuse(const Problem& problem) {
  return problem.start.value().dtype() == DType::kFloat32 && !problem.condition.tracked() &&
         std::max(problem.fields.drift.layout().hidden_layers(), problem.fields.diffusion.layout().hidden_layers()) <=
             kMaxFusedHiddenLayers;
}

bool can_fuse_readout(const Problem& problem, const Mlp& readout) {
  const Vars inputs{problem.fields.drift.parameters(), problem.fields.diffusion.parameters(), problem.start,
                    problem.increments, readout.parameters()};
  return readout.layout().layers() == 1 && !readout.layout().final_tanh && std::ranges::none_of(inputs, &Var::tracked);
}

// Bounded fields keep an unstable solve finite, so the gap between the two states is the only sign of it.
void check_states_agree(const Var& start, const Var& ends, double tolerance) {
  const auto norm = [](const Var& x) { return std::sqrt(sum(square(x)).value().item()); };
  const Var state = slice(ends, 0, 0, 1);
  const double gap = norm(state - slice(ends, 0, 1, 2));
  const double size = std::max(norm(start.detached()), norm(state));
  require<NumericalError>(!(gap > tolerance * size) && !std::isinf(size),
                          "reversible Heun is unstable here: its two states ended ", 100 * gap / size,
                          "% apart; take smaller steps, or use the midpoint or Heun solver");
}

}  // namespace

Solution solve(const NeuralFields& fields, const Var& start, const TimeGrid& times, const Control& control,
               const SolveOptions& options) {
  check(fields, start, times, control, options);
  const bool every_point = options.save == Save::kEveryPoint;
  Problem problem{fields,
                  start,
                  options.condition,
                  control.increments(),
                  control.noise(),
                  control.first_path(),
                  make_schedule(options.solver, times, options.clock, options.save),
                  every_point,
                  every_point ? times.points() : 1};
  const bool fuse = options.route == Route::kFused && can_fuse(problem);
  const bool fuse_readout = fuse && options.readout && can_fuse_readout(problem, *options.readout);
  const bool watch = options.solver == Solver::kReversibleHeun && std::isfinite(options.reversible_tolerance);

  const Trajectory trajectory = fuse
                                    ? solve_fused(std::move(problem), fuse_readout ? &*options.readout : nullptr, watch)
                                    : solve_unfused(problem, watch);
  if (watch) check_states_agree(start, trajectory.ends, options.reversible_tolerance);
  Var values = trajectory.outputs;
  if (options.readout && !fuse_readout) values = (*options.readout)(values);
  if (!every_point) values = reshape(values, {values.shape()[0], values.shape()[2]});
  return {values, fuse ? Route::kFused : Route::kUnfused};
}

}  // namespace fusde
