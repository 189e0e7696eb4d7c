// Step doubling. It only chooses the steps: the solve then runs on them by any route and in any gradient mode.
#include <algorithm>
#include <cmath>
#include <numeric>

#include <fusde/autodiff/ops.hpp>
#include <fusde/core/error.hpp>

#include "problem.hpp"

namespace fusde {
namespace {

Var end_state(Problem problem, const Var& from) {
  problem.carries_probe = from.shape() != problem.start.shape();
  problem.start = from;
  problem.saved.assign(problem.saved.size(), false);
  problem.saved.back() = true;
  problem.wants_end = true;
  return integrate(problem).end.detached();
}

// Over the paths, the largest root mean square error in units of the tolerance.
double scaled_error(const Var& coarse, const Var& fine, Tolerances tolerances) {
  double worst = 0;
  for (const double error :
       mean(square((coarse - fine) / affine(abs(fine), tolerances.relative, tolerances.absolute)), 1)
           .value()
           .values<double>()) {
    worst = std::isnan(error) ? HUGE_VAL : std::max(worst, error);
  }
  return std::sqrt(worst);
}

}  // namespace

AdaptiveSteps adapt_steps(const std::function<Problem(const TimeGrid&)>& problem_on, const TimeGrid& required,
                          double first_step, Tolerances tolerances) {
  require(tolerances.relative >= 0 && tolerances.absolute > 0 && first_step > 0,
          "[solve] tolerances and the first step must be positive");
  const double shortest = std::max(1e-10 * (required.back() - required.front()),
                                   1e-14 * std::max(std::abs(required.front()), std::abs(required.back())));
  AdaptiveSteps result{{required.front()}};
  Var state;
  double length = first_step;
  for (Index target = 1; target < required.points();) {
    const double from = result.times.back();
    const double to = from + 1.1 * length >= required[target] ? required[target] : from + length;
    const Problem whole = problem_on(TimeGrid({from, to}));
    if (!state.defined())
      state =
          (whole.solver == Solver::kReversibleHeun ? concat({whole.start, whole.start}, 1) : whole.start).detached();
    const Var fine = end_state(problem_on(TimeGrid({from, std::midpoint(from, to), to})), state);
    const double error = scaled_error(end_state(whole, state), fine, tolerances);
    // One step's error grows about as its length; growth is slow because that error is random.
    const double factor = std::clamp(0.9 * std::pow(error, -2.0 / 3), 0.2, 1.4);
    if (error > 1) {
      length = factor * (to - from);
      require<NumericalError>(length > shortest, "no step from time ", from,
                              " meets the tolerances; the solution may blow up there");
      ++result.rejected;
      continue;
    }
    state = fine;
    result.times.insert(result.times.end(), {std::midpoint(from, to), to});
    require<NumericalError>(std::ssize(result.times) <= kMaxSteps, "the tolerances need more than ", kMaxSteps,
                            " steps");
    if (to == required[target]) {
      ++target;
    } else {
      length *= factor;
    }
  }
  return result;
}

}  // namespace fusde
