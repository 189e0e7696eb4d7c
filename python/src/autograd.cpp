// What fusde.torch is made of. Tensors come and go as DLPack capsules, on PyTorch's current stream.
#include <nanobind/stl/shared_ptr.h>

#include <fusde/autodiff/ops.hpp>
#include <fusde/gan/calibrate.hpp>
#include <fusde/sde/traced_fields.hpp>

#include "arrays.hpp"
#include "motion.hpp"
#include "pacer.hpp"
#include "sampling.hpp"
#include "solves.hpp"
#include "torch_threads.hpp"

namespace fusde::python {
namespace {

using Capsules = std::vector<std::optional<AnyArray>>;

// A piece of fusde's tape, which is one node of PyTorch's. Its vector-Jacobian product is another such piece, of the
// same inputs and then the cotangents, so derivatives of any order follow.
struct TapePiece {
  Vars inputs;
  Vars outputs;
};

Vars as_inputs(const Capsules& arrays, const std::vector<bool>& tracked, Stream stream) {
  Vars vars;
  for (std::size_t i = 0; i < arrays.size(); ++i) {
    const Tensor tensor = arrays[i] ? borrow_on(*arrays[i], stream) : Tensor();
    vars.push_back(tensor.defined() && tracked.at(i) ? Var::leaf(tensor) : Var(tensor));
  }
  return vars;
}

TapePiece pull_back(const TapePiece& piece, const Capsules& arrays, const std::vector<bool>& tracked, Stream stream,
                    bool differentiable) {
  const Vars cotangents = as_inputs(arrays, tracked, stream);
  TapePiece result{piece.inputs, Vars(piece.inputs.size())};
  result.inputs.insert(result.inputs.end(), cotangents.begin(), cotangents.end());
  Vars wanted;
  std::ranges::copy_if(piece.inputs, std::back_inserter(wanted), &Var::tracked);
  const ReleasedGil released;
  const ThreadPool::Loan threads = torch_threads();
  const Vars gradients =
      vjp(piece.outputs, cotangents, wanted, differentiable ? Gradient::kDifferentiable : Gradient::kConstant);
  for (std::size_t i = 0, next = 0; i < piece.inputs.size(); ++i) {
    if (piece.inputs[i].tracked()) result.outputs[i] = gradients[next++];
  }
  return result;
}

// A branch's program, and for each of its ports the index of a tensor and any rows.
using BranchList = std::vector<std::pair<std::shared_ptr<const Program>, std::vector<std::pair<int, Ids>>>>;

// A solve of traced fields. Its tensors are the start or the saved states, W, H, A, and then those of the branches.
struct TracedSolve {
  static constexpr std::size_t kFirstField = 4;

  Equation equation(const Vars& inputs) const {
    TracedFields fields{.times = stage_times, .branch_at = branch_at, .inset = inset};
    for (const auto& [program, ports] : branches) {
      fields.branches.push_back({program});
      for (const auto& [index, rows] : ports)
        fields.branches.back().inputs.push_back({inputs.at(kFirstField + index), rows});
    }
    return {.noise = method.noise,
            .calculus = method.calculus,
            .traced = std::make_shared<const TracedFields>(std::move(fields))};
  }

  template <class Use>
  auto with_control(const Vars& inputs, const Use& use) const {
    if (motion == nullptr) return use(Control::from_increments(inputs.at(1), inputs.at(2), inputs.at(3)));
    const std::lock_guard lock(*motion->mutex);
    return use(Control::brownian(motion->interval));
  }

  SolveMethod method;
  BranchList branches;
  std::vector<double> stage_times;
  Ids branch_at;
  bool inset;
  std::vector<double> steps;
  std::vector<double> kept;
  SharedMotion* motion;
};

// Gives the states, and any probe. `own_steps` has a row for each path, or none.
TapePiece record_solve(const TracedSolve& request, const std::vector<std::vector<double>>& own_steps, bool last_only,
                       bool checks, std::optional<Index> memory_budget, const Capsules& arrays,
                       const std::vector<bool>& tracked, Stream stream) {
  TapePiece piece{as_inputs(arrays, tracked, stream)};
  const ReleasedGil released;
  const ThreadPool::Loan threads = torch_threads();
  SolveOptions options{.solver = request.method.solver,
                       .save = last_only ? Save::kLastPoint : Save::kEveryPoint,
                       .check_finite = checks,
                       .gradients = request.method.gradients,
                       .time_first = true};
  if (!checks) options.reversible_tolerance = HUGE_VAL;
  options.memory_budget = memory_budget.value_or(options.memory_budget);
  options.stretches_budget = true;
  const Equation equation = request.equation(piece.inputs);
  const Solution solution = request.with_control(piece.inputs, [&](const Control& control) {
    if (!own_steps.empty())
      return solve(equation, piece.inputs[0], std::vector<TimeGrid>(own_steps.begin(), own_steps.end()), control,
                   options);
    options.steps = TimeGrid(request.steps);
    return solve(equation, piece.inputs[0], TimeGrid(request.kept), control, options);
  });
  piece.outputs = {solution.values, solution.probe};
  return piece;
}

// The last tensor is the states' cotangent. Gives the gradient in the start, and then in each tensor between.
TapePiece solve_traced_adjoint(const TracedSolve& request, const Capsules& arrays, const std::vector<bool>& tracked,
                               Stream stream) {
  const Vars inputs = as_inputs(arrays, tracked, stream);
  const ReleasedGil released;
  const ThreadPool::Loan threads = torch_threads();
  const Equation equation = request.equation(inputs);
  const Vars gradients = request.with_control(inputs, [&](const Control& control) {
    return solve_adjoint(
        equation,
        {request.method.solver, TimeGrid(request.steps), TimeGrid(request.kept), inputs.front(), inputs.back()},
        control);
  });
  TapePiece piece{.outputs = Vars(inputs.size() - 1)};
  auto next = gradients.begin();
  piece.outputs[0] = *next++;
  const auto collect = [&](std::size_t index) {
    Var& total = piece.outputs[index];
    if (inputs[index].tracked()) total = total.defined() ? total + *next++ : *next++;
  };
  for (std::size_t index = 1; index < TracedSolve::kFirstField; ++index) collect(index);
  for (const auto& [program, ports] : request.branches) {
    for (const auto& [index, rows] : ports) collect(TracedSolve::kFirstField + index);
  }
  return piece;
}

TapePiece record_sample(const Model& model, Index paths, Seed seed, nb::handle label, nb::handle history,
                        nb::handle condition, const Capsules& arrays, const std::vector<bool>& tracked, Stream stream) {
  require(stream == 0, "a model samples on the default stream");
  const SampleOptions options = sample_options(model, seed, label, nb::none(), history, condition);
  TapePiece piece{as_inputs(arrays, tracked, stream)};
  const ReleasedGil released;
  piece.outputs = {model.sample_on_device({0, paths}, options, piece.inputs.at(0))};
  return piece;
}

// `functionals` takes paths, and returns their values and a function from the values' cotangent to the paths'.
std::vector<Fit> calibrate_model(Model& model, nb::handle functionals,
                                 const std::vector<std::pair<double, double>>& pairs, Seed seed, Index steps,
                                 Index paths, double rate, nb::handle label, nb::handle history, nb::handle condition,
                                 bool progress) {
  std::vector<Target> targets;
  for (const auto& [value, tolerance] : pairs) targets.push_back({value, tolerance});
  const SampleOptions sampling = sample_options(model, seed, label, nb::none(), history, condition);
  // Only the latest is ever pulled back.
  nb::object pullback;
  const auto result_like = [](nb::handle capsule, const Var& like) {
    return clone(borrow_like(capsule, like.value()));
  };
  const auto apply = [&](const Var& generated) {
    const HeldGil held;
    const nb::object results = functionals(capsule_of(generated.value()));
    pullback = results[1];
    return record({generated}, result_like(results[0], generated), [&](const RuleContext& context) {
      const HeldGil again;
      return Vars{result_like(pullback(capsule_of(context.cotangents[0].value())), context.inputs[0])};
    });
  };
  Model fitted = model;
  std::vector<Fit> fits;
  {
    Pacer pacer(progress, model.generator.networks.device());
    fits = calibrate(fitted, apply, targets,
                     {.seed = seed,
                      .steps = steps,
                      .paths = paths,
                      .rate = rate,
                      .on_step = [&](Index done) { pacer.tick("calibrating", done, steps); }},
                     sampling);
  }
  model = fitted;
  return fits;
}

}  // namespace

void bind_autograd(nb::module_& module) {
  nb::class_<TapePiece>(module, "TapePiece", "For fusde.torch.")
      .def("outputs",
           [](const TapePiece& self) {
             nb::list capsules;
             for (const Var& output : self.outputs) capsules.append(capsule_of(output.value()));
             return capsules;
           })
      .def("pull_back", pull_back);
  nb::class_<SolveMethod>(module, "Method", "For fusde.torch.")
      .def(nb::init<std::string_view, std::string_view, std::string_view, std::string_view>())
      .def_prop_ro("levy_area",
                   [](const SolveMethod& self) {
                     const LevyArea needs = traits_of(self.solver).needs;
                     return needs == LevyArea::kNone ? "none" : needs == LevyArea::kSpaceTime ? "space-time" : "foster";
                   })
      .def_prop_ro("adjoint_solver", [](const SolveMethod& self) {
        return name_of(kSolverNames, adjoint_solver(self.noise, self.calculus));
      });
  nb::class_<TracedSolve>(module, "SolveRequest", "For fusde.torch.")
      .def(nb::init<SolveMethod, BranchList, std::vector<double>, Ids, bool, std::vector<double>, std::vector<double>,
                    SharedMotion*>(),
           "method"_a, "branches"_a, "stage_times"_a, "branch_at"_a, "inset"_a, "steps"_a, "kept"_a, "motion"_a.none(),
           nb::keep_alive<1, 9>())
      .def("solve", record_solve, "own_steps"_a, "last_only"_a, "checks"_a, "memory_budget"_a.none(), "arrays"_a,
           "tracked"_a, "stream"_a)
      .def("solve_adjoint", solve_traced_adjoint);
  nb::class_<Fit>(module, "Fit", "One target's expectation after calibration, estimated from fresh paths.")
      .def_ro("value", &Fit::value)
      .def_ro("standard_error", &Fit::standard_error)
      .def_ro("within_tolerance", &Fit::within_tolerance);
  module.def("find_openmp", find_openmp);
  module.attr("HAS_CUDA") = FUSDE_HAS_CUDA;
  module.def("step_times",
             [](std::vector<double> times, double step) { return TimeGrid(std::move(times)).refined(step).times(); });
  module.def("record_sample", record_sample, "model"_a, "paths"_a, "seed"_a, "label"_a.none(), "history"_a.none(),
             "condition"_a.none(), "arrays"_a, "tracked"_a, "stream"_a);
  module.def("calibrate", calibrate_model, "model"_a, "functionals"_a, "targets"_a, "seed"_a, "steps"_a, "paths"_a,
             "rate"_a, "label"_a.none(), "history"_a.none(), "condition"_a.none(), "progress"_a);
}

}  // namespace fusde::python
