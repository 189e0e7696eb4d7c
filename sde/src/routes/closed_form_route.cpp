// Runs a closed form's kernel, and puts it on the tape.
#include <algorithm>
#include <memory>

#include <fusde/autodiff/ops.hpp>

#include "problem.hpp"

namespace fusde {
namespace {

// Runs the job on a chunk of paths at a time, so that the noise drawn for it stays small. `job` has the whole batch's
// results.
void run(const Problem& problem, ClosedFormJob job) {
  const ClosedForm& form = *problem.equation.closed_form;
  const Tensor& start = problem.start.value();
  Backend& backend = backend_of(start);
  std::vector<ClosedFormStep> schedule;
  for (int step = 0, point = problem.saved.front() ? 1 : 0; step < problem.steps(); ++step) {
    schedule.push_back({static_cast<float>(problem.clock(problem.times[step])),
                        static_cast<float>(problem.times[step + 1] - problem.times[step]),
                        problem.saved[step + 1] ? point++ : -1});
  }
  const Buffer uploaded = Buffer::copy_of<ClosedFormStep>(backend, schedule);
  job.solver = problem.solver;
  job.traits = traits_of(problem.solver);
  job.clock_rate = static_cast<float>(problem.clock.rate);
  job.schedule = uploaded.as<ClosedFormStep>();
  job.steps = problem.steps();
  job.points = problem.points();
  job.outputs_start = problem.saved.front();
  job.parameters = form.parameters.value().data<float>();
  job.start = start.data<float>();

  const Index chunk_values = backend.name() == "cpu" ? 1 << 19 : 1 << 26;
  const Index chunk = problem.supplied.w.defined()
                          ? problem.batch()
                          : std::max<Index>(1, chunk_values / (job.steps * form.channels * 64)) * 64;
  for (Index first = 0; first < problem.batch(); first += chunk) {
    ClosedFormJob part = job;
    part.paths = std::min(chunk, problem.batch() - first);
    const Increments drivers = problem.supplied.w.defined()
                                   ? problem.supplied
                                   : problem.noise.draw({problem.first_path + first, part.paths}, start.device());
    part.w = drivers.w.value().data<float>();
    part.h = drivers.h.value().data<float>();
    part.area = drivers.area.value().data<float>();
    const auto skip = [&](auto*& rows, Index size) { rows = rows != nullptr ? rows + first * size : nullptr; };
    skip(part.start, form.state);
    skip(part.ends, 2 * form.state);
    skip(part.outputs, job.points * form.state);
    skip(part.cotangent, job.points * form.state);
    skip(part.gradients, form.state + form.parameters.value().count());
    backend.run({ceil_div(part.paths, form.task_paths), [&](Index task) { form.on_cpu(part, task * form.task_paths); },
                 [&](void* stream) { form.on_gpu(part, stream); }});
  }
}

Vars backward(const Problem& problem, const RuleContext& context) {
  const Var& cotangent = context.cotangents[0];
  const Var& parameters = problem.equation.closed_form->parameters;
  if (std::ranges::any_of(context.inputs, &Var::tracked)) {
    // The gradient is to be differentiated, so it has to come from the tape.
    Problem twin = problem;
    twin.start = context.inputs[0].tracked() ? reshape(context.inputs[0], problem.start.shape())
                                             : Var::leaf(problem.start.value());
    return partial_vjp({solve_unfused(twin).outputs}, {cotangent},
                       parameters.tracked() ? Vars{twin.start, parameters} : Vars{twin.start},
                       Gradient::kDifferentiable);
  }
  const Index size = problem.state() + parameters.value().count();
  const Tensor gradients = cotangent.value().empty_like({problem.batch(), size});
  run(problem, {.cotangent = cotangent.value().data<float>(), .gradients = gradients.data<float>()});
  return {slice(gradients, 1, 0, problem.state()),
          reshape(sum(slice(gradients, 1, problem.state(), size), 0), parameters.shape())};
}

}  // namespace

bool can_fuse_closed_form(const Problem& problem) {
  const ClosedForm* form = problem.equation.closed_form.get();
  if (form == nullptr || problem.route != Route::kFused || problem.carries_probe || problem.path_times != nullptr)
    return false;
  const std::string device = problem.start.value().device()->name();
  const auto& [w, h, area] = problem.supplied;
  return (device == "cpu" || (device == "cuda" && form->on_gpu != nullptr)) &&
         problem.start.value().dtype() == DType::kFloat32 && !w.tracked() && !h.tracked() && !area.tracked();
}

Trajectory solve_closed_form(Problem problem) {
  // Drawing is a large part of the work, so noise that is small enough is kept for the gradient.
  constexpr Index kKeptValues = Index{1} << 23;
  const bool tracked = problem.start.tracked() || problem.equation.closed_form->parameters.tracked();
  if (tracked && problem.batch() * problem.steps() * problem.channels() <= kKeptValues)
    problem.supplied = problem.increments();
  const Tensor& start = problem.start.value();
  const Tensor outputs = start.empty_like({problem.batch(), problem.points(), problem.state()});
  const Tensor ends = problem.is_reversible() ? start.empty_like({problem.batch(), 2 * problem.state()}) : Tensor();
  run(problem, {.outputs = outputs.data<float>(), .ends = ends.data<float>()});
  Trajectory result{record({problem.start, problem.equation.closed_form->parameters}, outputs,
                           [kept = std::make_shared<const Problem>(problem)](const RuleContext& context) {
                             return backward(*kept, context);
                           })};
  if (!ends.defined()) return result;
  result.end = concat(
      {flatten(slice(outputs, 1, problem.points() - 1, problem.points())), slice(ends, 1, 0, problem.state())}, 1);
  result.travel = sum(slice(ends, 1, problem.state(), 2 * problem.state()), 1);
  return result;
}

}  // namespace fusde
