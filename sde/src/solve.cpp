#include <fusde/sde/solve.hpp>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include <fusde/autodiff/ops.hpp>
#include <fusde/core/error.hpp>

#include "solve_checks.hpp"

namespace fusde {
namespace {

BrownianPlan plan_noise(const Control& control, const TimeGrid& steps, Solver solver) {
  BrownianPlan plan = control.motion->plan(steps);
  if (traits_of(solver).needs < LevyArea::kDavie) plan.levy_area = traits_of(solver).needs;
  return plan;
}

Problem make_problem(const Equation& equation, const Var& start, const TimeGrid& steps, const Control& control,
                     const SolveOptions& options) {
  Problem problem{.equation = equation,
                  .start = start,
                  .condition = options.condition,
                  .supplied = control.supplied,
                  .first_path = control.first_path,
                  .solver = options.solver,
                  .clock = options.clock,
                  .route = options.route,
                  .times = steps.times(),
                  .saved = std::vector<bool>(steps.points()),
                  .smooth = control.smooth};
  if (control.path) problem.supplied.w = difference(control.path(steps), 1);
  if (control.motion != nullptr) problem.noise = plan_noise(control, steps, options.solver);
  require(control.motion != nullptr || problem.supplied.w.shape().size() == 3,
          "[solve] increments must be [batch, steps, channels], not ", problem.supplied.w.shape());
  check_sizes(problem);
  return problem;
}

Problem traced(Problem problem, GradientMode mode = GradientMode::kBackpropagation) {
  if (problem.equation.traced != nullptr) return problem;
  const StepProgram* adjoint = nullptr;
  if (mode == GradientMode::kContinuousAdjoint) {
    StepKind kind = problem.step_program().kind;
    kind.solver = adjoint_solver(kind.noise, kind.calculus);
    kind.adjoint = true;
    adjoint = &StepProgram::of(kind);
  }
  problem.equation.traced = trace_fields(problem, adjoint);
  return problem;
}

TimeGrid with_knots(const TimeGrid& times, const std::vector<double>& knots) {
  std::vector<double> all;
  all.reserve(times.points() + knots.size());
  std::set_union(times.times().begin(), times.times().end(), std::ranges::upper_bound(knots, times.front()),
                 std::ranges::upper_bound(knots, times.back()), std::back_inserter(all));
  return TimeGrid(std::move(all));
}

void mark_saved(Problem& problem, const TimeGrid& times) {
  for (Index i = 0, next = 0; i <= problem.steps() && next < times.points(); ++i) {
    problem.saved[i] = problem.times[i] == times[next];
    next += problem.saved[i] ? 1 : 0;
  }
}

bool has_tracked_input(const Problem& problem) {
  const Equation& equation = problem.equation;
  const auto tracked = [](const Field& field) { return !field.network || field.network->parameters().tracked(); };
  return problem.start.tracked() || problem.supplied.w.tracked() || problem.condition.tracked() ||
         (equation.traced != nullptr ? std::ranges::any_of(equation.traced->inputs(), &Var::tracked)
                                     : tracked(equation.drift) || tracked(equation.diffusion));
}

// What backpropagation holds. It is a double since its factors, which users choose, can overflow an integer.
double bytes_per_step(const Problem& problem) {
  const auto columns = static_cast<double>(problem.equation.noise == Noise::kDiagonal ? 1 : problem.channels());
  const auto state = static_cast<double>(problem.state());
  // Fused: the carried numbers, and for a second derivative those and their tangents.
  if (problem.equation.traced != nullptr) {
    return static_cast<double>(ceil_div<Index>(problem.batch(), 16) * 16) * sizeof(float) * 3 * state *
           (problem.is_reversible() ? 3 + columns : 1);
  }
  // On the tape: each op's result, and as much again for a gradient's.
  double values = (32 + 8 * columns) * state;
  for (const Field* field : {&problem.equation.drift, &problem.equation.diffusion}) {
    if (field->network)
      values += 12 * std::reduce(field->network->layout().sizes.begin(), field->network->layout().sizes.end(), 0.0);
  }
  const Index stages = traits_of(problem.solver).stage_count;
  return static_cast<double>(problem.batch() * size_of(problem.start.value().dtype()) * (stages > 0 ? stages : 4)) *
         values;
}

// What the budget leaves when backpropagation holds every step. It may be negative.
Index spare_bytes(const Problem& problem, Index budget) {
  const double held = static_cast<double>(problem.steps()) * bytes_per_step(problem);
  return held > static_cast<double>(budget) ? -1 : budget - static_cast<Index>(std::min(held, 0x1p62));
}

// The steps that one stretch of backpropagation may hold.
Index affordable_steps(const Problem& problem, const SolveOptions& options) {
  if (spare_bytes(problem, options.memory_budget) >= 0) return problem.steps();
  const auto budget = static_cast<double>(options.memory_budget);
  const double per_step = bytes_per_step(problem);
  const double checkpoints =
      static_cast<double>(problem.steps()) * 4 *
      static_cast<double>(problem.start.value().count() * size_of(problem.start.value().dtype()));
  const double needed = std::floor(2 * std::max(per_step, std::sqrt(checkpoints * per_step)));
  require(budget >= needed || options.stretches_budget, "[solve] backpropagation needs a memory budget of ",
          static_cast<Index>(std::min(needed, 0x1p62)), " bytes or more, not ", options.memory_budget);
  return static_cast<Index>(std::max(budget, needed) / 2 / per_step);
}

Var with_axes_swapped(const Var& x) {
  const Shape& shape = x.shape();
  std::vector<Index> order;
  for (Index i = 0; i < shape[0] * shape[1]; ++i) order.push_back(i % shape[0] * shape[1] + i / shape[0]);
  return reshape(take(reshape(x, {shape[0] * shape[1], shape[2]}), 0, std::move(order)),
                 {shape[1], shape[0], shape[2]});
}

// The values at the saved times.
Solution run(Problem problem, const SolveOptions& options) {
  const bool closed = can_fuse_closed_form(problem) && options.gradients == GradientMode::kBackpropagation;
  if (!closed) problem = traced(std::move(problem), options.gradients);
  const Index steps = problem.steps();
  const bool backpropagate = options.gradients == GradientMode::kBackpropagation;
  const bool tracked = !closed && has_tracked_input(problem);
  const Index length = !tracked ? steps : backpropagate ? affordable_steps(problem, options) : kSweepSteps;
  const bool whole = !tracked || (backpropagate && length >= steps);
  const bool one_kernel = whole && problem.equation.traced != nullptr;
  const Mlp* readout = options.readout ? &*options.readout : nullptr;
  const Trajectory trajectory =
      one_kernel ? solve_fused(problem, {readout, options.time_first, spare_bytes(problem, options.memory_budget)})
      : whole    ? integrate(problem)
                 : solve_in_segments(problem, options.gradients, length);
  Solution solution{trajectory.outputs, trajectory.route, steps};
  if (problem.is_reversible()) {
    if (std::isfinite(options.reversible_tolerance))
      check_states_agree(problem, trajectory, options.reversible_tolerance);
    if (!closed) solution.probe = slice(trajectory.end, 1, problem.state(), 2 * problem.state());
  }
  if (options.check_finite) check_finite(std::move(problem), solution.values, one_kernel && options.time_first ? 0 : 1);
  if (!one_kernel && readout != nullptr) solution.values = (*readout)(solution.values);
  if (!one_kernel && options.time_first) solution.values = with_axes_swapped(solution.values);
  return solution;
}

void check_arguments(const Equation& equation, const Var& start, const Control& control, const SolveOptions& options) {
  require(start.shape().size() == 2 && start.value().count() > 0, "[solve] the start must be [batch, state], not ",
          start.shape());
  check_solver(equation, control, options);
  check_network("readout", options.readout, start, start.shape()[1], -1);
}

Solution finished(Solution solution, Index batch, Save save) {
  if (save == Save::kLastPoint) solution.values = reshape(solution.values, {batch, solution.values.shape()[2]});
  return solution;
}

// Each path's increments on its own steps, and then zeros.
Increments draw_each(const Control& control, const std::vector<TimeGrid>& grids, Index steps, Solver solver,
                     const Tensor& like) {
  std::array<Vars, 3> rows;
  for (std::uint64_t path = control.first_path; const TimeGrid& grid : grids) {
    const auto [w, h, area] = plan_noise(control, grid, solver).draw({path++, 1}, like.device(), like.dtype());
    for (int i = 0; const Var& part : {w, h, area}) {
      if (part.defined()) rows.at(i).push_back(pad(part, 1, 0, steps - grid.steps()));
      ++i;
    }
  }
  const auto stacked = [](const Vars& parts) { return parts.empty() ? Var() : concat(parts, 0); };
  return {stacked(rows[0]), stacked(rows[1]), stacked(rows[2])};
}

}  // namespace

Solution solve(const Equation& equation, const Var& start, const TimeGrid& times, const Control& control,
               const SolveOptions& options) {
  check_arguments(equation, start, control, options);
  const auto problem_on = [&](const TimeGrid& steps) { return make_problem(equation, start, steps, control, options); };
  TimeGrid steps = with_knots(times, control.knots);
  if (options.steps) steps = with_knots(steps, options.steps->times());
  Index rejected = 0;
  if (options.adaptive) {
    AdaptiveSteps found = adapt_steps([&](const TimeGrid& some) { return traced(problem_on(some)); }, steps,
                                      options.step.value_or((times.back() - times.front()) / 16), *options.adaptive);
    steps = TimeGrid(std::move(found.times));
    rejected = found.rejected;
  } else if (options.step) {
    steps = steps.refined(*options.step);
  }
  Problem problem = problem_on(steps);
  if (options.save == Save::kEveryPoint) mark_saved(problem, times);
  problem.saved.back() = true;
  Solution solution = run(std::move(problem), options);
  solution.rejected_steps = rejected;
  return finished(std::move(solution), start.shape()[0], options.save);
}

// The paths step together, and one that has finished waits in steps of no length.
Solution solve(const Equation& equation, const Var& start, std::span<const TimeGrid> times, const Control& control,
               const SolveOptions& options) {
  check_arguments(equation, start, control, options);
  const Index batch = start.shape()[0];
  require(std::ssize(times) == batch, "[solve] ", batch, " paths cannot have ", times.size(), " time grids");
  require(!options.adaptive && !options.steps && !control.path,
          "[solve] with times for each path, the steps must be fixed and the control cannot have knots");
  std::vector<TimeGrid> grids;
  Index steps = 0;
  Index points = 0;
  for (const TimeGrid& own : times) {
    points = std::max(points, own.points());
    steps = std::max(steps, grids.emplace_back(options.step ? own.refined(*options.step) : own).steps());
  }
  Control drivers = control;
  if (control.motion != nullptr) {
    drivers.supplied = draw_each(control, grids, steps, options.solver, start.value());
    drivers.motion = nullptr;
  }
  Problem problem =
      make_problem(equation, start, TimeGrid::uniform(0, static_cast<double>(steps), steps + 1), drivers, options);
  std::iota(problem.times.begin(), problem.times.end(), 0.0);
  problem.saved.assign(steps + 1, true);
  std::vector<std::vector<double>> path_times;
  if (options.save == Save::kLastPoint) points = 1;
  std::vector<Index> wanted(batch * points);
  for (Index path = 0; path < batch; ++path) {
    const std::vector<double>& own = grids[path].times();
    path_times.emplace_back(own).resize(steps + 1, own.back());
    for (Index point = 0; point < points; ++point) {
      const double time = points == 1 || point >= times[path].points() ? own.back() : times[path][point];
      wanted[options.time_first ? point * batch + path : path * points + point] =
          path * (steps + 1) + (std::ranges::lower_bound(own, time) - own.begin());
    }
  }
  problem.path_times = std::make_shared<const std::vector<std::vector<double>>>(std::move(path_times));
  require(!equation.drift.function && !equation.diffusion.function,
          "[solve] with times for each path, a field must take the time as a Var");
  SolveOptions inner = options;
  inner.time_first = false;
  Solution solution = run(std::move(problem), inner);
  const Index size = solution.values.shape()[2];
  solution.values = reshape(take(reshape(solution.values, {batch * (steps + 1), size}), 0, std::move(wanted)),
                            options.time_first ? Shape{points, batch, size} : Shape{batch, points, size});
  return finished(std::move(solution), batch, options.save);
}

Vars solve_adjoint(const Equation& equation, const AdjointProblem& adjoint, const Control& control) {
  const Var start =
      reshape(slice(adjoint.states, 0, 0, 1), {adjoint.states.shape().at(1), adjoint.states.shape().at(2)});
  Problem problem = make_problem(equation, start, adjoint.steps, control, {.solver = adjoint.solver});
  mark_saved(problem, adjoint.times);
  require(equation.traced != nullptr && problem.points() == adjoint.states.shape()[0] &&
              adjoint.cotangents.shape() == adjoint.states.shape(),
          "[solve_adjoint] it needs traced fields, and a state and a cotangent for each time");
  return fused_adjoint(problem, adjoint.states, adjoint.cotangents, true);
}

}  // namespace fusde
