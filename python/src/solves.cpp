#include "solves.hpp"

#include <fusde/sde/kl.hpp>

#include "arrays.hpp"

namespace fusde::python {
namespace {

constexpr std::array<std::string_view, 2> kCalculusChoices{"stratonovich", "ito"};
constexpr std::array<std::string_view, 3> kGradientChoices{"backpropagation", "reversible", "adjoint"};
constexpr std::array<std::string_view, 2> kDTypeChoices{"float32", "float64"};

constexpr const char* kSolveHelp =
    R"(Solves dx = drift dt + diffusion dz from `start`, [batch, state], and gives [batch, times, state].

Both fields take [time, state, condition], and the diffusion gives a row-major [state, channels] matrix. z is Brownian
motion from `seed`, in which row i is path `first_path + i`; or has the given `increments`, [batch, steps, channels]; or
is the piecewise linear `path`, [batch, times, channels]. `step` is the longest step. With `last_only` the result is
[batch, state]. With `prior_drift` it is a pair, whose second part is the KL divergence that each path adds in each
interval. On a GPU the result stays there, in an object that `torch.from_dlpack` and its like take.)";

void make_mlp(Mlp* self, const std::vector<std::pair<AnyArray, AnyArray>>& layers, std::string_view activation,
              bool final_tanh, std::string_view dtype, std::optional<std::string_view> device) {
  require(!layers.empty(), "an MLP needs at least one layer");
  std::map<std::string, Array> arrays;
  for (std::size_t i = 0; i < layers.size(); ++i) {
    arrays[message("layers.", i, ".weight")] = borrow(layers[i].first).to_array();
    arrays[message("layers.", i, ".bias")] = borrow(layers[i].second).to_array();
  }
  const Mlp network =
      Mlp::from_arrays(arrays, "layers", parse_name<Activation>("activation", kActivationNames, activation), final_tanh,
                       device ? named_device(*device) : borrow(layers.front().first).device(),
                       parse_name<DType>("dtype", kDTypeChoices, dtype));
  new (self) Mlp(network.with_parameters(network.parameters().detached()));
}

nb::object solve_arrays(const Mlp& drift, const Mlp& diffusion, nb::handle start, std::vector<double> times, Seed seed,
                        std::uint64_t first_path, nb::handle increments, nb::handle path, nb::handle condition,
                        std::string_view solver, std::string_view noise, std::string_view calculus,
                        std::optional<double> step, bool last_only, const Mlp* prior_drift) {
  const auto input = [&](nb::handle array) { return Var(borrow_like(array, drift.parameters().value())); };
  require(increments.is_none() || path.is_none(), "give increments or a path, not both");
  const SolveMethod method(solver, noise, calculus, kGradientChoices.front());
  const TimeGrid grid(std::move(times));
  const Var first = input(start);
  std::optional<BrownianInterval> motion;
  Control control = Control::from_increments(input(increments));
  if (!path.is_none()) {
    control = step ? Control::linear(input(path), grid) : Control::linear(input(path));
  } else if (increments.is_none()) {
    const Index state = drift.layout().outputs();
    const Index channels =
        method.noise == Noise::kDiagonal ? state : std::max<Index>(1, diffusion.layout().outputs() / state);
    motion.emplace(step ? grid.refined(*step) : grid, channels, seed, BrownianOptions{traits_of(method.solver).needs});
    control = Control::brownian(*motion, first_path);
  }
  const Equation equation{drift, diffusion, method.noise, method.calculus};
  const SolveOptions options{.solver = method.solver,
                             .save = last_only ? Save::kLastPoint : Save::kEveryPoint,
                             .condition = input(condition),
                             .step = step};
  Vars results;
  if (const ReleasedGil released; prior_drift != nullptr) {
    const KlSolution solution = solve_with_kl(equation, *prior_drift, first, grid, control, options);
    results = {solution.values, solution.kl};
  } else {
    results = {solve(equation, first, grid, control, options).values};
  }
  if (results.size() == 1) return array_of(results[0].value());
  return nb::make_tuple(array_of(results[0].value()), array_of(results[1].value()));
}

}  // namespace

SolveMethod::SolveMethod(std::string_view solver, std::string_view noise, std::string_view calculus,
                         std::string_view gradients)
    : solver(parse_name<Solver>("solver", kSolverNames, solver)),
      noise(parse_name<Noise>("noise", kNoiseNames, noise)),
      calculus(parse_name<int>("calculus", kCalculusChoices, calculus) == 0 ? Calculus::kStratonovich : Calculus::kIto),
      gradients(parse_name<GradientMode>("gradient mode", kGradientChoices, gradients)) {}

void bind_solves(nb::module_& module) {
  nb::class_<Mlp>(module, "MLP", "A drift or a diffusion for `solve`.")
      .def("__init__", make_mlp, "layers"_a, "activation"_a = "softplus", nb::kw_only(), "final_tanh"_a = false,
           "dtype"_a = "float32", "device"_a = nb::none(),
           "Copies pairs of a weight, [outputs, inputs], and a bias. The activation, 'softplus', 'lipswish', 'tanh' or "
           "'relu', follows each layer but the last. Only float32 is fused.");
  module.def(
      "solve", solve_arrays, "drift"_a, "diffusion"_a, "start"_a, "times"_a, nb::kw_only(), "seed"_a = 0,
      "first_path"_a = 0, "increments"_a = nb::none(), "path"_a = nb::none(), "condition"_a = nb::none(),
      "solver"_a = "midpoint", "noise"_a = "general", "calculus"_a = "stratonovich", "step"_a = nb::none(),
      "last_only"_a = false, "prior_drift"_a = nb::none(),
      nb::sig("def solve(drift: MLP, diffusion: MLP, start: object, times: typing.Any, *, seed: int = 0, first_path: "
              "int = 0, increments: object = None, "
              "path: object = None, condition: object = None, solver: str = 'midpoint', noise: str = 'general', "
              "calculus: str = 'stratonovich', "
              "step: float | None = None, last_only: bool = False, prior_drift: MLP | None = None) -> typing.Any"),
      kSolveHelp);
}

}  // namespace fusde::python
