// Binds a problem's steps and tensors to its scan.
#include <algorithm>
#include <utility>

#include <fusde/autodiff/ops.hpp>
#include <fusde/autodiff/scan_op.hpp>
#include <fusde/core/error.hpp>

#include "problem.hpp"
#include "routes/solve_scan.hpp"

namespace fusde {
namespace {

// An adjoint takes the steps backwards, and lists each by its forward number.
class FusedSolve {
 public:
  FusedSolve(const Problem& problem, bool adjoint)
      : problem_(problem),
        fields_(*problem.equation.traced),
        step_(problem.step_program(adjoint)),
        recipe{&step_, static_cast<int>(problem.state())},
        itinerary{.batch = problem.batch(), .first_path = problem.first_path},
        ports(kSolvePorts) {
    for (const auto& [program, inputs] : fields_.branches) {
      recipe.branches.push_back({program});
      for (const auto& [value, rows] : inputs) {
        recipe.branches.back().tables.push_back(!rows.empty());
        ports.push_back(value);
      }
    }
    bind_clock();
    bind_noise();
    list_iterations();
  }

 private:
  std::pair<Index, Index> ends_of(Index step) const {
    return step_.kind.adjoint ? std::pair(step + 1, step) : std::pair(step, step + 1);
  }

  void bind_clock() {
    recipe.clock_by_path = problem_.path_times != nullptr;
    const Index paths = recipe.clock_by_path ? problem_.batch() : 1;
    std::vector<float> rows;
    rows.reserve(paths * problem_.steps() * (step_.fractions.size() + step_.powers.size()));
    for (Index path = 0; path < paths; ++path) {
      for (Index step = 0; step < problem_.steps(); ++step) {
        const auto [from, to] = ends_of(step);
        add_clock_row(step_, problem_.clock, problem_.time(from, path), problem_.time(to, path), rows);
      }
    }
    const Tensor clock = problem_.start.value().empty_like({std::ssize(rows)});
    clock.device()->upload(clock.data(), std::as_bytes(std::span(rows)));
    ports[kClockPort] = clock;
  }

  // The kernels draw independent channels, without the full area.
  void bind_noise() {
    const BrownianPlan& noise = problem_.noise;
    if (problem_.channels() == 0) return;
    recipe.draws_noise = !problem_.supplied.w.defined() && noise.mixing.empty() && noise.levy_area < LevyArea::kDavie;
    if (recipe.draws_noise) {
      itinerary.noise[0] = noise.w;
      if (noise.levy_area == LevyArea::kSpaceTime) itinerary.noise[1] = noise.h;
      return;
    }
    const auto [w, h, area] = problem_.increments();
    ports[kIncrementPort] = w;
    ports[kSpaceTimePort] = h;
    ports[kAreaPort] = area;
  }

  int* add_iteration(int phase, Index row) {
    std::vector<int>& iterations = itinerary.iterations;
    iterations.resize(iterations.size() + width_);
    int* entry = &iterations[iterations.size() - width_];
    entry[0] = phase;
    entry[1] = static_cast<int>(row);
    return entry;
  }

  // Lists the rows of the step's tables, and gives its phase.
  int describe_step(Index step, int* columns) {
    const auto [from, to] = ends_of(step);
    choice_.assign(step_.fractions.size(), 0);
    for (int stage = 0; !fields_.times.empty() && stage < std::ssize(choice_); ++stage) {
      const double time = step_.time(stage, problem_.times[from], problem_.times[to]);
      const Index at = std::ranges::lower_bound(fields_.times, time) - fields_.times.begin();
      require(at < std::ssize(fields_.times) && fields_.times[at] == time, "[solve] the fields were not traced at ",
              time);
      choice_[stage] = fields_.branch_at[at];
      int* column = columns + recipe.table_column(stage, 0);
      for (const auto& [value, rows] : fields_.branches[choice_[stage]].inputs) {
        if (!rows.empty()) *column++ = rows[at];
      }
    }
    const auto index = static_cast<int>(std::ranges::find(recipe.choices, choice_) - recipe.choices.begin());
    if (index == std::ssize(recipe.choices)) recipe.choices.push_back(choice_);
    return kSolvePhases + index;
  }

  void list_iterations() {
    const bool adjoint = step_.kind.adjoint;
    const Index steps = problem_.steps();
    Index point = adjoint ? problem_.points() - 1 : 0;
    const auto visit = [&](Index time) {
      if (problem_.saved[time]) add_iteration(kAtPoint, adjoint ? point-- : point++);
    };
    width_ = 1 + recipe.columns();
    itinerary.iterations.reserve((2 * steps + 3) * width_);
    if (!adjoint) describe_step(0, add_iteration(kBeginning, 0) + 1);
    visit(adjoint ? steps : 0);
    for (Index taken = 0; taken < steps; ++taken) {
      const Index step = adjoint ? steps - 1 - taken : taken;
      int* entry = add_iteration(kSolvePhases, step);
      if (!fields_.times.empty() || taken == 0) entry[0] = describe_step(step, entry + 1);
      visit(ends_of(step).second);
    }
    add_iteration(kEnding, 0);
  }

  const Problem& problem_;
  const TracedFields& fields_;
  const StepProgram& step_;
  Ids choice_;
  int width_ = 0;

 public:
  ScanRecipe recipe;
  Itinerary itinerary;
  Vars ports;
};

}  // namespace

Trajectory solve_fused(const Problem& problem, const FusedOptions& options) {
  FusedSolve solve(problem, false);
  ScanRecipe& recipe = solve.recipe;
  Vars& ports = solve.ports;
  const Tensor& like = problem.start.value();
  const Index batch = problem.batch();
  recipe.start_parts = problem.carries_probe ? 2 : 1;
  recipe.end_parts = problem.is_reversible() ? 2 : problem.wants_end ? 1 : 0;
  recipe.gives_travel = problem.is_reversible();
  recipe.time_first = options.time_first;
  ports[kStartPort] = problem.start;
  if (options.readout != nullptr) {
    recipe.readout = options.readout->layout();
    ports[kReadoutPort] = options.readout->parameters();
  }
  const Index size = recipe.readout ? recipe.readout->outputs() : problem.state();
  ports[kOutputPort] =
      like.empty_like(options.time_first ? Shape{problem.points(), batch, size} : Shape{batch, problem.points(), size});
  if (recipe.end_parts > 0) ports[kEndPort] = like.empty_like({batch, recipe.end_parts * problem.state()});
  if (recipe.gives_travel) ports[kTravelPort] = like.empty_like({batch, 1});
  const Vars written =
      run_scan(solve_scan(std::move(recipe)), std::move(solve.itinerary), std::move(ports), options.spare_bytes);
  return {written[kOutputPort], written[kEndPort], written[kTravelPort].detached()};
}

Vars fused_adjoint(const Problem& problem, const Var& states, const Var& cotangents, bool time_first) {
  FusedSolve solve(problem, true);
  const Tensor& like = states.value();
  solve.recipe.end_parts = 1;
  solve.recipe.time_first = time_first;
  solve.ports[kStatesPort] = states.detached();
  solve.ports[kOutputPort] = cotangents.detached();
  solve.ports[kEndPort] = like.empty_like({problem.batch(), problem.state()});
  std::vector<Tensor> tensors;
  for (const Var& port : solve.ports) tensors.push_back(port.value());
  Vars gradients{solve.ports[kEndPort]};
  for (const Var& port : solve.ports) {
    solve.recipe.gradients.push_back(port.tracked());
    tensors.push_back(port.tracked() ? gradients.emplace_back(filled(like, port.shape(), 0)).value() : Tensor());
  }
  backend_of(like).scan(*solve_scan(std::move(solve.recipe)), solve.itinerary, tensors);
  return gradients;
}

}  // namespace fusde
