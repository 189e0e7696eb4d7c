#include <fusde/sde/solver.hpp>

#include <cmath>

namespace fusde {
namespace {

// One evaluation within a step, and its update. Drift coefficients are per unit of the step's length.
struct Stage {
  double fraction;  // of the step, at which the fields are evaluated
  Update<double> update;
};

struct Tableau {
  std::vector<Stage> stages;
  bool first_same_as_last = false;  // A step's last evaluation is also the next step's first.
};

// With F = f dt + g dz: X gains `state` F, and Z becomes the new X plus `probe` F.
Stage stage(double fraction, double state, double probe) {
  return {fraction,
          {.state_drift = state, .state_noise = state, .probe_state = 1, .probe_drift = probe, .probe_noise = probe}};
}

Tableau tableau_of(Solver solver) {
  switch (solver) {
    case Solver::kEuler: return {{stage(0, 1, 0)}};
    case Solver::kMidpoint: return {{stage(0, 0, 0.5), stage(0.5, 1, 0)}};
    case Solver::kHeun: return {{stage(0, 0.5, 0.5), stage(1, 0.5, 0)}};
    case Solver::kEulerHeun:
      return {{{0, {.state_drift = 1, .state_noise = 0.5, .probe_state = 1, .probe_drift = -1, .probe_noise = 0.5}},
               {1, {.state_noise = 0.5, .probe_state = 1}}}};
    case Solver::kReversibleHeun: break;
  }
  return {{{0, {.state_drift = 0.5, .state_noise = 0.5, .probe_state = 2, .probe_probe = -1}},
           {1, {.state_drift = 0.5, .state_noise = 0.5, .probe_probe = 1}}},
          true};
}

}  // namespace

std::vector<Evaluation<double>> make_schedule(Solver solver, const TimeGrid& grid, Clock clock, Save save) {
  const Tableau tableau = tableau_of(solver);
  std::vector<Evaluation<double>> schedule;
  schedule.reserve(grid.steps() * tableau.stages.size());
  for (int step = 0; step < grid.steps(); ++step) {
    const double length = grid[step + 1] - grid[step];
    for (const Stage& stage : tableau.stages) {
      Update<double> update = stage.update;
      update.state_drift *= length;
      update.probe_drift *= length;
      update.step = step;
      if (&stage == &tableau.stages.back()) {
        if (save == Save::kEveryPoint) update.output = step + 1;
        if (save == Save::kLastPoint && step + 1 == grid.steps()) update.output = 0;
      }
      const bool shared = tableau.first_same_as_last && step > 0 && &stage == &tableau.stages.front();
      if (!shared) schedule.push_back({std::lerp(clock(grid[step]), clock(grid[step + 1]), stage.fraction)});
      schedule.back().updates.at(schedule.back().update_count++) = update;
    }
  }
  return schedule;
}

}  // namespace fusde
