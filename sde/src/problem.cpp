#include "problem.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include <fusde/autodiff/ops.hpp>

namespace fusde {

Index Problem::points() const { return std::ranges::count(saved, true) + (carries_probe ? 1 : 0); }

std::vector<Evaluation<double>> make_schedule(Solver solver, const std::vector<double>& times,
                                              const std::vector<bool>& saved, Clock clock) {
  const Index steps = std::ssize(times) - 1;
  SolverTraits traits = traits_of(solver);
  if (traits.stage_count == 0) traits.stages.at(traits.stage_count++) = stage(0, 1, 0);
  std::vector<Evaluation<double>> result;
  result.reserve(steps * traits.stage_count);
  int point = saved.front() ? 1 : 0;
  for (int step = 0; step < steps; ++step) {
    // Backwards, the times decrease, and the increments change sign with the lengths.
    const double length = times[step + 1] - times[step];
    const double sign = length < 0 ? -1 : 1;
    for (int index = 0; index < traits.stage_count; ++index) {
      const auto& [fraction, u] = traits.stages.at(index);
      const bool output = index + 1 == traits.stage_count && saved[step + 1];
      if (index > 0 || step == 0 || !traits.first_same_as_last)
        result.push_back({std::lerp(clock(times[step]), clock(times[step + 1]), fraction)});
      result.back().updates.at(result.back().update_count++) = {
          length * u.state_drift, sign * u.state_noise, u.probe_state, u.probe_probe,
          length * u.probe_drift, sign * u.probe_noise, step,          output ? point++ : -1};
    }
  }
  return result;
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
                 carries_probe};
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
  return result;
}

double norm(const Var& x) { return std::sqrt(sum(square(x.detached())).value().item()); }

Trajectory integrate(const Problem& problem, bool with_ends) {
  if (can_fuse_networks(problem)) return solve_fused(problem, nullptr, with_ends);
  return can_fuse_closed_form(problem) ? solve_closed_form(problem, with_ends) : solve_unfused(problem, with_ends);
}

}  // namespace fusde
