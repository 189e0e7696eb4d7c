#pragma once

#include <memory>
#include <vector>

#include <fusde/sde/solve.hpp>
#include <fusde/sde/traced_fields.hpp>

namespace fusde {

inline constexpr Index kSweepSteps = 50;  ///< Of one stretch, where memory is to be constant.

/// A solve whose sizes have been checked and whose steps are settled.
struct Problem {
  Equation equation;  ///< Its fields have been traced, if they can be fused.
  Var start;
  Var condition;
  Increments supplied;  ///< Undefined to draw them from `noise`.
  BrownianPlan noise;
  std::uint64_t first_path;
  Solver solver;
  Clock clock;
  Route route;
  std::vector<double> times;
  std::vector<bool> saved;     ///< For each time.
  bool carries_probe = false;  ///< Each row of the start is a state and then a probe, as is each row of the end.
  bool wants_end = false;
  bool smooth = false;  ///< As in Control.
  /// Each path's own times. `times` then holds positions in these.
  std::shared_ptr<const std::vector<std::vector<double>>> path_times;

  Index batch() const { return start.shape()[0]; }
  Index state() const { return start.shape()[1] / (carries_probe ? 2 : 1); }
  Index steps() const { return std::ssize(times) - 1; }
  Index channels() const { return supplied.w.defined() ? supplied.w.shape()[2] : noise.channels; }
  Index points() const;
  bool is_reversible() const { return traits_of(solver).first_same_as_last; }
  const StepProgram& step_program(bool adjoint = false) const;
  /// Position `index` of `times`, for one path.
  double time(Index index, Index path) const;

  Increments increments() const;
  /// Steps [first, end) from another start, saving the last of them and not the start. With `undo`, it runs backwards.
  Problem part(Index first, Index end, Var from, bool undo = false) const;
};

struct Trajectory {
  Var outputs;  ///< [batch, points, size]
  Var end;      ///< If it is wanted or the solver is reversible: the last state, and for such a solver the probe too.
  Var travel;   ///< [batch, 1], for a reversible solver: the sum of the squared changes.
  Route route = Route::kFused;
};

/// By the best route that the problem allows.
Trajectory integrate(const Problem& problem);
bool can_fuse_closed_form(const Problem& problem);
/// For the problem's steps and, with `adjoint`, for its adjoint's. Null if the fields cannot be fused.
std::shared_ptr<const TracedFields> trace_fields(const Problem& problem, const StepProgram* adjoint = nullptr);

struct FusedOptions {
  const Mlp* readout = nullptr;
  bool time_first = false;
  Index spare_bytes = 0;
};

Trajectory solve_unfused(const Problem& problem);
Trajectory solve_fused(const Problem& problem, const FusedOptions& options = {});
Trajectory solve_closed_form(Problem problem);
/// In stretches of `length` steps, so that only one stretch's intermediate values are ever kept.
Trajectory solve_in_segments(Problem problem, GradientMode mode, Index length);

/// Solves the adjoint equation by `problem.solver`, backwards over the problem's steps. `states` and `cotangents` have
/// the saved points. Gives the gradient in the start, in the increments if they are tracked, and in `wanted`: the
/// traced inputs that are tracked, or on the tape any variables.
Vars fused_adjoint(const Problem& problem, const Var& states, const Var& cotangents, bool time_first);
Vars unfused_adjoint(const Problem& problem, const Var& states, const Var& cotangents, const Vars& wanted);

/// Over all elements. Waits for the device.
double norm(const Var& x);

struct AdaptiveSteps {
  std::vector<double> times;
  Index rejected = 0;
};

/// Finds steps that meet the tolerances and include `required`. `problem_on` makes the problem for some steps.
AdaptiveSteps adapt_steps(const std::function<Problem(const TimeGrid&)>& problem_on, const TimeGrid& required,
                          double first_step, Tolerances tolerances);

}  // namespace fusde
