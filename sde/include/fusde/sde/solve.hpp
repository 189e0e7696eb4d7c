#pragma once

#include <array>
#include <optional>
#include <span>
#include <string_view>

#include <fusde/sde/control.hpp>
#include <fusde/sde/equation.hpp>

namespace fusde {

/// The fused route is one kernel and one tape node for a whole solve. Its unfused twin is made of ordinary tape ops.
enum class Route { kFused, kUnfused };
inline constexpr std::array<std::string_view, 2> kRouteNames{"fused", "unfused"};

enum class Save { kEveryPoint, kLastPoint };

enum class GradientMode {
  /// Exact for the discrete solve. Past the memory budget it keeps checkpoints, and solves again between them.
  kBackpropagation,
  /// Exact too, in constant memory, by running reversible Heun backwards.
  kReversible,
  /// Solves the adjoint equation backwards on the same noise. Approximate, and of first order only.
  kContinuousAdjoint,
};

/// A step is accepted if one step and two half steps differ, on every path, by less than `absolute + relative |x|` in
/// root mean square.
struct Tolerances {
  double relative = 1e-3;
  double absolute = 1e-4;
};

struct SolveOptions {
  Solver solver = Solver::kMidpoint;
  Save save = Save::kEveryPoint;
  Var condition;               ///< [batch, conditions], if MLP fields take one.
  std::optional<Mlp> readout;  ///< Applied to each saved state.
  Clock clock;
  /// docs/solving.md says what can be fused. Anything else goes unfused.
  Route route = Route::kFused;
  /// Reversible Heun throws NumericalError if a path's two states end further apart than this many times its size.
  /// Infinity turns off the check, and with it a wait for the device.
  double reversible_tolerance = 4;
  /// Throws NumericalError, with the path and the step, if the state stops being finite. It waits for the device.
  bool check_finite = true;
  GradientMode gradients = GradientMode::kBackpropagation;
  /// For what backpropagation stores. On the unfused route, that size is an estimate.
  Index memory_budget = Index{2} << 30;
  /// The longest step; by default, one step to each output time. With `adaptive`, the first step to try.
  std::optional<double> step;
  std::optional<Tolerances> adaptive;
  std::optional<TimeGrid> steps;  ///< Further times to step to.
  bool time_first = false;        ///< Gives the values as [points, batch, size].
  bool stretches_budget = false;  ///< Takes the least memory that will do, where the budget would be refused.
};

struct Solution {
  Var values;   ///< [batch, points, size], or [batch, size] for Save::kLastPoint.
  Route route;  ///< The one that ran.
  Index steps = 0;
  Index rejected_steps = 0;
  Var probe;  ///< Reversible Heun's second state at the end, but for a closed form's.
};

/// Throws, with the solvers that do suit, unless this one does. `smooth` is as in Control.
void check_suits(Solver solver, Noise noise, Calculus calculus, bool smooth = false);
/// What GradientMode::kContinuousAdjoint steps with.
Solver adjoint_solver(Noise noise, Calculus calculus);

/// Solves from `start`, [batch, state], at the first of `times`, and steps exactly to each of the others.
Solution solve(const Equation& equation, const Var& start, const TimeGrid& times, const Control& control,
               const SolveOptions& options = {});

/// The same with each path's own times, of which a shorter list gives its last value again. A path takes the steps that
/// it would take alone. The fields must be MLPs or take a traced time, the steps must be fixed, and a control must be
/// Brownian or increments.
Solution solve(const Equation& equation, const Var& start, std::span<const TimeGrid> times, const Control& control,
               const SolveOptions& options = {});

}  // namespace fusde
