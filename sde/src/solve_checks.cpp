#include "solve_checks.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include <fusde/autodiff/ops.hpp>
#include <fusde/core/error.hpp>
#include <fusde/core/names.hpp>

namespace fusde {
namespace {

bool suits(const SolverTraits& solver, Noise noise, Calculus calculus, bool smooth) {
  if (noise == Noise::kAdditive) return true;
  const bool noise_suits =
      solver.widest_noise == Noise::kGeneral || (solver.widest_noise == Noise::kDiagonal && noise != Noise::kGeneral);
  if (smooth) return solver.widest_noise == Noise::kGeneral && solver.needs == LevyArea::kNone;
  return noise_suits && (calculus == Calculus::kIto ? solver.ito : solver.stratonovich);
}

void check_shape(const char* name, const Var& value, const Shape& shape, const Var& start) {
  if (!value.defined()) return;
  require_alike("solve", start.value(), value.value());
  require(value.shape() == shape, "[solve] the ", name, " must have shape ", shape, ", not ", value.shape());
}

}  // namespace

void check_suits(Solver solver, Noise noise, Calculus calculus, bool smooth) {
  if (suits(traits_of(solver), noise, calculus, smooth)) return;
  std::vector<std::string_view> others;
  for (const SolverTraits& other : kSolvers) {
    if (suits(other, noise, calculus, smooth)) others.push_back(other.name);
  }
  const char* equation = calculus == Calculus::kIto ? "an Ito equation" : "a Stratonovich equation";
  throw std::invalid_argument(message("[solve] ", traits_of(solver).name, " does not suit ",
                                      smooth ? "a path as control" : equation, " with ", name_of(kNoiseNames, noise),
                                      " noise; these do: ", join(others)));
}

void check_solver(const Equation& equation, const Control& control, const SolveOptions& options) {
  check_suits(options.solver, equation.noise, equation.calculus, control.smooth);
  const SolverTraits& solver = traits_of(options.solver);
  const LevyArea given = control.motion != nullptr         ? control.motion->levy_area()
                         : control.supplied.area.defined() ? LevyArea::kDavie
                         : control.supplied.h.defined()    ? LevyArea::kSpaceTime
                                                           : LevyArea::kNone;
  const bool silent =
      equation.traced != nullptr && control.supplied.w.defined() && control.supplied.w.value().count() == 0;
  require(silent || (given >= solver.needs && (solver.needs != LevyArea::kSpaceTime || control.motion != nullptr ||
                                               control.supplied.h.defined())),
          "[solve] ", solver.name, " needs noise with ",
          solver.needs == LevyArea::kSpaceTime ? "LevyArea::kSpaceTime" : "LevyArea::kDavie or kFoster");
  require(options.gradients != GradientMode::kReversible || options.solver == Solver::kReversibleHeun,
          "[solve] reversible gradients need the solver reversible_heun");
  require(!options.adaptive || !control.supplied.w.defined(),
          "[solve] adaptive steps need a Brownian motion, or a path with knots");
}

void check_network(const char* name, const std::optional<Mlp>& network, const Var& start, Index inputs, Index outputs) {
  if (!network) return;
  require(network->parameters().defined(), "[solve] the ", name, " is empty");
  require_alike("solve", start.value(), network->parameters().value());
  const MlpLayout& layout = network->layout();
  require(layout.inputs() == inputs && (outputs < 0 || layout.outputs() == outputs), "[solve] the ", name, " must map ",
          inputs, " inputs to ", outputs < 0 ? layout.outputs() : outputs, " outputs, not ", layout.inputs(), " to ",
          layout.outputs());
}

void check_sizes(const Problem& problem) {
  const Equation& equation = problem.equation;
  const Index batch = problem.batch();
  const Index state = problem.state();
  const Index channels = problem.channels();
  const Index conditions = problem.condition.shape().empty() ? 0 : problem.condition.shape().back();
  check_shape("condition", problem.condition, {batch, conditions}, problem.start);
  check_shape("increments", problem.supplied.w, {batch, problem.steps(), channels}, problem.start);
  check_shape("space-time areas", problem.supplied.h, {batch, problem.steps(), channels}, problem.start);
  check_shape("areas", problem.supplied.area, {batch, problem.steps(), channels, channels}, problem.start);
  const Index expected = equation.noise == Noise::kDiagonal ? state
                         : equation.noise == Noise::kScalar
                             ? 1
                             : std::max<Index>(channels, equation.traced != nullptr ? 0 : 1);
  require(channels == expected, "[solve] ", name_of(kNoiseNames, equation.noise), " noise needs ", expected,
          " channels, not ", channels);
  require(equation.noise != Noise::kAdditive || !equation.diffusion.network,
          "[solve] an MLP diffusion sees the state, so it is not additive; wrap one of time alone in a function");
  check_network("drift", equation.drift.network, problem.start, 1 + state + conditions, state);
  check_network("diffusion", equation.diffusion.network, problem.start, 1 + state + conditions,
                state * (equation.noise == Noise::kDiagonal ? 1 : channels));
  if (const ClosedForm* form = equation.closed_form.get()) {
    require_alike("solve", problem.start.value(), form->parameters.value());
    require(form->state == state && form->channels == channels, "[solve] the equation has ", form->state,
            " states and ", form->channels, " channels, not ", state, " and ", channels);
  }
}

// Bounded fields keep an unstable solve finite, so the gap between the two states is the only sign of it. A path's size
// counts its changes too: it may begin and end near zero, and in a stable solve the gap is as large as they are.
void check_states_agree(const Problem& problem, const Trajectory& trajectory, double tolerance) {
  const Index size = problem.state();
  const Var state = slice(trajectory.end.detached(), 1, 0, size);
  const auto squared = [](const Var& x) { return sum(square(x), 1); };
  const Var gaps = squared(state - slice(trajectory.end.detached(), 1, size, 2 * size));
  const Var sizes = maximum(maximum(squared(problem.start.detached()), squared(state)), trajectory.travel);
  const std::vector<double> numbers = concat({gaps, sizes}, 1).value().values<double>();
  for (Index path = 0; path < problem.batch(); ++path) {
    const double gap = std::sqrt(numbers[2 * path]);
    const double scale = std::sqrt(numbers[2 * path + 1]);
    require<NumericalError>(!(gap > tolerance * scale) && !std::isinf(scale), "reversible Heun is unstable here: path ",
                            problem.first_path + path, " ended with its two states ", gap / scale,
                            " times its size apart; take smaller steps, or use the midpoint or Heun solver");
  }
}

// A state that is not finite stays so, and the last one tells. Only then are the steps searched.
void check_finite(Problem problem, const Var& outputs, int axis) {
  const Index points = outputs.shape()[axis];
  if (std::isfinite(sum(0 * slice(outputs.detached(), axis, points - 1, points)).value().item())) return;
  problem.saved.assign(problem.saved.size(), true);
  problem.carries_probe = problem.is_reversible();
  Var state = (problem.carries_probe ? concat({problem.start, problem.start}, 1) : problem.start).detached();
  problem.start = state;
  for (Index first = 0; first < problem.steps(); first += kSweepSteps) {
    const Index count = std::min(kSweepSteps, problem.steps() - first);
    const Trajectory part = integrate(problem.part(first, first + count, state));
    const std::vector<double> probes = transpose(flatten(sum(0 * part.outputs.detached(), 2))).value().values<double>();
    for (Index i = 0; i < count * problem.batch(); ++i) {
      const Index step = first + i / problem.batch();
      const Index path = i % problem.batch();
      require<NumericalError>(!std::isnan(probes[i]), "the state of path ", problem.first_path + path,
                              " is not finite after step ", step, ", at time ", problem.time(step + 1, path));
    }
    state = part.end.detached();
  }
  throw NumericalError("the readout of a finite state is not finite");
}

}  // namespace fusde
