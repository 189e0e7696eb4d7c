#include "problem.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include <fusde/autodiff/ops.hpp>

namespace fusde {

Index Problem::points() const { return std::ranges::count(saved, true); }

const StepProgram& Problem::step_program(bool adjoint) const {
  return StepProgram::of({.solver = solver,
                          .noise = equation.noise,
                          .calculus = smooth ? Calculus::kStratonovich : equation.calculus,
                          .channels = channels(),
                          .adjoint = adjoint,
                          .inset = equation.traced != nullptr && equation.traced->inset});
}

double Problem::time(Index index, Index path) const {
  return path_times == nullptr ? times[index] : (*path_times)[path][static_cast<Index>(times[index])];
}

Increments Problem::increments() const {
  return supplied.w.defined() ? supplied
                              : noise.draw({first_path, batch()}, start.value().device(), start.value().dtype());
}

Problem Problem::part(Index first, Index end, Var from, bool undo) const {
  std::vector<Index> chosen(end - first);
  std::iota(chosen.begin(), chosen.end(), first);
  Problem result{equation,
                 std::move(from),
                 condition,
                 {},
                 {},
                 first_path,
                 solver,
                 clock,
                 route,
                 {times.begin() + first, times.begin() + end + 1},
                 {saved.begin() + first, saved.begin() + end + 1},
                 carries_probe,
                 /*wants_end=*/true,
                 smooth,
                 path_times};
  if (undo) {
    std::ranges::reverse(chosen);
    std::ranges::reverse(result.times);
    result.saved.assign(result.saved.size(), false);
  }
  result.saved.front() = false;
  result.saved.back() = true;
  const auto select = [&](const Var& all) { return all.defined() ? take(all, 1, chosen) : Var(); };
  result.supplied = {select(supplied.w), select(supplied.h), select(supplied.area)};
  if (!supplied.w.defined()) result.noise = noise.select(chosen);
  if (undo && supplied.w.defined()) result.supplied.w = -result.supplied.w;
  for (NoiseTerm& term : result.noise.w.terms) term.scale = undo ? -term.scale : term.scale;
  return result;
}

double norm(const Var& x) { return std::sqrt(sum(square(x.detached())).value().item()); }

Trajectory integrate(const Problem& problem) {
  if (!problem.wants_end && can_fuse_closed_form(problem)) return solve_closed_form(problem);
  return problem.equation.traced != nullptr ? solve_fused(problem) : solve_unfused(problem);
}

Solver adjoint_solver(Noise noise, Calculus calculus) {
  if (calculus == Calculus::kStratonovich || noise == Noise::kAdditive) return Solver::kMidpoint;
  return noise == Noise::kDiagonal ? Solver::kMilstein : Solver::kEuler;
}

}  // namespace fusde
