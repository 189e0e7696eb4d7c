// Turns a drift and a diffusion, whether MLPs or functions of tape ops, into programs.
#include "routes/trace_fields.hpp"

#include <algorithm>
#include <tuple>
#include <utility>

#include <fusde/autodiff/ops.hpp>
#include <fusde/core/error.hpp>

#include "noise/bounded_cache.hpp"

namespace fusde {
namespace {

// Equal programs become one object, by which their compiled scans are found.
std::shared_ptr<const Program> interned(Program program) {
  using Shared = std::shared_ptr<const Program>;
  static BoundedCache<std::tuple<std::size_t, std::vector<Ids>, Ids>, Shared> cache;
  Ids ports;
  for (const Port& port : program.ports) ports.push_back(port.by_path ? -port.size : port.size);
  Shared made = std::make_shared<const Program>(std::move(program));
  const Shared known = cache.get({made->graph.hash(), made->outputs, ports}, [&](const auto&) { return made; });
  return known->graph == made->graph ? known : made;
}

// One call of both fields.
struct Run {
  std::shared_ptr<const Program> program;
  Vars inputs;
  std::vector<double> scalars;
};

Run trace_at(const Problem& problem, double time) {
  const auto trace = std::make_shared<Trace>(problem.start.value());
  const Var state = trace->argument(TracedFields::kState, problem.state());
  const Var clock = trace->argument(TracedFields::kTime, 1);
  for (const bool diffusion : {false, true}) {
    const Field& field = diffusion ? problem.equation.diffusion : problem.equation.drift;
    const Var value = field.function ? field(time, state, problem.condition) : field(clock, state, problem.condition);
    trace->program.outputs.push_back(trace->ids_of(checked_field(problem, diffusion, value)));
  }
  require<Untraceable>(trace->program.fits(), "the fields are too large");
  return {interned(std::move(trace->program)), std::move(trace->inputs), std::move(trace->scalars)};
}

bool share_a_branch(const Run& a, const Run& b) {
  if (a.program != b.program) return false;
  for (int port = 0; port < std::ssize(a.inputs); ++port) {
    if (a.program->holds_weights(port) && !a.inputs[port].is(b.inputs[port])) return false;
  }
  return true;
}

// What differs between the runs becomes a table.
TracedFields::Branch merged(const std::vector<Run>& runs, const Ids& rows, const Tensor& like) {
  TracedFields::Branch branch{runs.front().program};
  const auto differ = [&](const auto& same) { return !std::ranges::all_of(runs, same); };
  std::vector<double> scalars = runs.front().scalars;
  const bool scalars_differ = differ([&](const Run& run) { return run.scalars == scalars; });
  for (std::size_t i = 1; scalars_differ && i < runs.size(); ++i)
    scalars.insert(scalars.end(), runs[i].scalars.begin(), runs[i].scalars.end());
  const Shape shape{std::ssize(scalars)};
  branch.inputs.push_back({scalars.empty() ? Tensor() : like.holding(shape, scalars), scalars_differ ? rows : Ids()});
  for (std::size_t port = 1; port < runs.front().inputs.size(); ++port) {
    const Var& first = runs.front().inputs[port];
    if (!differ([&](const Run& run) { return run.inputs[port].is(first); })) {
      branch.inputs.push_back({first});
      continue;
    }
    Vars parts;
    for (const Run& run : runs) parts.push_back(reshape(run.inputs[port], {1, first.value().count()}));
    branch.inputs.push_back({concat(parts, 0), rows});
  }
  return branch;
}

TracedFields trace_functions(const Problem& problem, const StepProgram* adjoint) {
  TracedFields fields;
  if (!problem.equation.drift.function && !problem.equation.diffusion.function) {
    fields.branches = {merged({trace_at(problem, 0)}, {}, problem.start.value())};
    return fields;
  }
  fields.times = problem.step_program().stage_times(problem.times);
  if (adjoint != nullptr) {
    const std::vector<double> forward = std::exchange(fields.times, {});
    std::ranges::set_union(forward, adjoint->stage_times({problem.times.rbegin(), problem.times.rend()}),
                           std::back_inserter(fields.times));
  }
  std::vector<std::vector<Run>> groups;
  Ids rows;
  for (const double time : fields.times) {
    Run run = trace_at(problem, problem.clock(time));
    const Index index =
        std::ranges::find_if(groups, [&](const auto& group) { return share_a_branch(group.front(), run); }) -
        groups.begin();
    require<Untraceable>(index < kMostBranches, "the fields take too many forms");
    if (index == std::ssize(groups)) groups.emplace_back();
    fields.branch_at.push_back(static_cast<int>(index));
    rows.push_back(static_cast<int>(groups[index].size()));
    groups[index].push_back(std::move(run));
  }
  for (const std::vector<Run>& group : groups) fields.branches.push_back(merged(group, rows, problem.start.value()));
  return fields;
}

}  // namespace

Var checked_field(const Problem& problem, bool diffusion, const Var& value) {
  const Index columns = !diffusion || problem.equation.noise == Noise::kDiagonal ? 1 : problem.channels();
  const Shape shape{problem.batch(), problem.state() * columns};
  require(value.shape() == shape || value.shape() == Shape{problem.batch(), problem.state(), columns}, "[solve] the ",
          diffusion ? "diffusion" : "drift", " gave shape ", value.shape(), ", not ", shape);
  return value.shape() == shape ? value : flatten(value);
}

std::shared_ptr<const Program> neural_program(const MlpLayout& drift, const MlpLayout& diffusion) {
  static BoundedCache<std::pair<MlpLayout, MlpLayout>, std::shared_ptr<const Program>> cache;
  return cache.get({drift, diffusion}, [&](const auto&) {
    const auto state = static_cast<int>(drift.outputs());
    const auto conditions = static_cast<int>(drift.inputs()) - 1 - state;
    Program program{.ports = {{static_cast<int>(drift.parameter_count())},
                              {static_cast<int>(diffusion.parameter_count())},
                              {conditions, true}}};
    Graph& graph = program.graph;
    Ids inputs = graph.argument(TracedFields::kTime, 1);
    inputs = joined(std::move(inputs), graph.argument(TracedFields::kState, state));
    inputs = joined(std::move(inputs), graph.read({2}, conditions));
    program.outputs = {drift.apply(graph, 0, inputs), diffusion.apply(graph, 1, inputs)};
    return std::make_shared<const Program>(std::move(program));
  });
}

TracedFields neural_fields(const Mlp& drift, const Mlp& diffusion, const Var& condition) {
  return {{{neural_program(drift.layout(), diffusion.layout()),
            {{drift.parameters()}, {diffusion.parameters()}, {condition}}}}};
}

bool can_fuse(const NeuralFields& fields) {
  return neural_program(fields.drift.layout(), fields.diffusion.layout())->fits();
}

std::shared_ptr<const TracedFields> trace_fields(const Problem& problem, const StepProgram* adjoint) try {
  const Equation& equation = problem.equation;
  if (problem.route != Route::kFused || problem.start.value().dtype() != DType::kFloat32) return nullptr;
  if (!equation.drift.network || !equation.diffusion.network)
    return std::make_shared<const TracedFields>(trace_functions(problem, adjoint));
  auto fields = std::make_shared<const TracedFields>(
      neural_fields(*equation.drift.network, *equation.diffusion.network, problem.condition));
  return fields->branches.front().program->fits() ? fields : nullptr;
} catch (const Untraceable&) {
  return nullptr;
}

Vars TracedFields::inputs() const {
  Vars all;
  for (const Branch& branch : branches) {
    for (const Input& input : branch.inputs) all.push_back(input.value);
  }
  return all;
}

}  // namespace fusde
