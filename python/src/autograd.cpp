// What fusde.torch is made of. Tensors come and go as DLPack capsules, on PyTorch's current stream.
#include <fusde/autodiff/ops.hpp>
#include <fusde/gan/calibrate.hpp>

#include "arrays.hpp"
#include "pacer.hpp"
#include "sampling.hpp"
#include "solves.hpp"

namespace fusde::python {
namespace {

using Capsules = std::vector<std::optional<AnyArray>>;

// A piece of fusde's tape, which is one node of PyTorch's. Its vector-Jacobian product is another such piece, of the
// same inputs and then the cotangents, so derivatives of any order follow.
struct TapePiece {
  Vars inputs;
  Vars outputs;
  Route route = Route::kFused;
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
  const nb::gil_scoped_release released;
  const Vars gradients =
      vjp(piece.outputs, cotangents, wanted, differentiable ? Gradient::kDifferentiable : Gradient::kConstant);
  for (std::size_t i = 0, next = 0; i < piece.inputs.size(); ++i) {
    if (piece.inputs[i].tracked()) result.outputs[i] = gradients[next++];
  }
  return result;
}

// The weights and biases of the drift, the diffusion and any prior drift follow these.
enum SolveInput { kStartInput, kConditionInput, kPathInput, kIncrementsInput, kFirstParameter };

TapePiece record_solve(const SolveMethod& method, const std::vector<MlpLayout>& layouts, std::vector<double> times,
                       std::optional<double> step, bool last_only, SharedMotion* motion, Seed seed,
                       const Capsules& arrays, const std::vector<bool>& tracked, Stream stream) {
  TapePiece piece{as_inputs(arrays, tracked, stream)};
  const nb::gil_scoped_release released;
  const Vars& in = piece.inputs;
  std::vector<Mlp> networks;
  for (std::size_t next = kFirstParameter; const MlpLayout& layout : layouts) {
    Vars parts;
    for (int i = 0; i < 2 * layout.layers(); ++i, ++next)
      parts.push_back(reshape(in.at(next), {in[next].value().count()}));
    networks.emplace_back(layout, concat(parts, 0));
  }
  piece.outputs =
      run_solve(method,
                {networks.at(0), networks.at(1), networks.size() > 2 ? std::optional(networks[2]) : std::nullopt,
                 in.at(kStartInput), in.at(kConditionInput), std::move(times), step, last_only, in.at(kPathInput),
                 in.at(kIncrementsInput), motion, seed, 0},
                piece.route);
  return piece;
}

TapePiece record_sample(const Model& model, Index paths, Seed seed, nb::handle label, nb::handle history,
                        nb::handle condition, const Capsules& arrays, const std::vector<bool>& tracked, Stream stream) {
  require(stream == 0, "a model samples on the default stream");
  const SampleOptions options = sample_options(model, seed, label, nb::none(), history, condition);
  TapePiece piece{as_inputs(arrays, tracked, stream)};
  const nb::gil_scoped_release released;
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
    const nb::gil_scoped_acquire held;
    const nb::object results = functionals(capsule_of(generated.value()));
    pullback = results[1];
    return record({generated}, result_like(results[0], generated), [&](const RuleContext& context) {
      const nb::gil_scoped_acquire again;
      return Vars{result_like(pullback(capsule_of(context.cotangents[0].value())), context.inputs[0])};
    });
  };
  Model fitted = model;
  std::vector<Fit> fits;
  {
    Pacer pacer(progress);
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
      .def_prop_ro("route", [](const TapePiece& self) { return name_of(kRouteNames, self.route); })
      .def("pull_back", pull_back);
  nb::class_<MlpLayout>(module, "Layout", "For fusde.torch.")
      .def("__init__", [](MlpLayout* self, std::vector<Index> sizes, std::string_view activation, bool final_tanh) {
        new (self)
            MlpLayout{std::move(sizes), parse_name<Activation>("activation", kActivationNames, activation), final_tanh};
      });
  nb::class_<SolveMethod>(module, "Method", "For fusde.torch.")
      .def(nb::init<std::string_view, std::string_view, std::string_view, std::string_view>())
      .def("record", record_solve, "layouts"_a, "times"_a, "step"_a.none(), "last_only"_a, "motion"_a.none(), "seed"_a,
           "arrays"_a, "tracked"_a, "stream"_a);
  nb::class_<Fit>(module, "Fit", "One target's expectation after calibration, estimated from fresh paths.")
      .def_ro("value", &Fit::value)
      .def_ro("standard_error", &Fit::standard_error)
      .def_ro("within_tolerance", &Fit::within_tolerance);
  module.def("step_times",
             [](std::vector<double> times, double step) { return TimeGrid(std::move(times)).refined(step).times(); });
  module.def("record_sample", record_sample, "model"_a, "paths"_a, "seed"_a, "label"_a.none(), "history"_a.none(),
             "condition"_a.none(), "arrays"_a, "tracked"_a, "stream"_a);
  module.def("calibrate", calibrate_model, "model"_a, "functionals"_a, "targets"_a, "seed"_a, "steps"_a, "paths"_a,
             "rate"_a, "label"_a.none(), "history"_a.none(), "condition"_a.none(), "progress"_a);
}

}  // namespace fusde::python
