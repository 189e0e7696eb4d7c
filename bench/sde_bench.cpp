// Times the Brownian Interval, and each solver on a closed form by both routes. compare_sde.py has the peers' side.
#include <benchmark/benchmark.h>

#include <fusde/kernels/devices.hpp>
#include <fusde/sde/heston.hpp>
#include <fusde/sde/solve.hpp>

#include "benchmarks.hpp"

namespace fusde {
namespace {

constexpr Index kPaths = 8192;
constexpr Index kSteps = 100;

template <Noise kKind, Calculus kSense>
struct Reverting {
  static constexpr int kState = 2;
  static constexpr int kChannels = 2;
  static constexpr int kParameters = 2;
  static constexpr Noise kNoise = kKind;
  static constexpr Calculus kCalculus = kSense;

  template <class T>
  static constexpr std::array<T, 2> drift(const T& /*t*/, const std::array<T, 2>& x, const std::array<T, 2>& p) {
    return {-p[0] * x[0], -p[0] * x[1]};
  }

  template <class T>
  static constexpr auto diffusion(const T& /*t*/, const std::array<T, 2>& x, const std::array<T, 2>& p) {
    if constexpr (kKind == Noise::kAdditive) {
      return std::array<T, 4>{p[1], 0.0F, 0.0F, p[1]};
    } else {
      return std::array<T, 2>{p[1] * closed::sqrt(1.0F + x[0] * x[0]), p[1] * closed::sqrt(1.0F + x[1] * x[1])};
    }
  }
};

Var vector_of(const std::vector<float>& values) { return Tensor(Array({std::ssize(values)}, values), cpu_device()); }

Var end_states(const Equation& equation, Solver solver, Route route) {
  BrownianInterval motion(TimeGrid::uniform(0, 1, kSteps + 1), 2, 1, {traits_of(solver).needs});
  return solve(equation, broadcast(vector_of({0, 0.04F}), {kPaths, 2}), TimeGrid({0, 1}), Control::brownian(motion),
               {.solver = solver, .save = Save::kLastPoint, .route = route, .step = 1.0 / kSteps})
      .values;
}

void time_solver(benchmark::State& state, Solver solver, Route route) {
  const Var parameters = vector_of({0.5F, 0.3F});
  const SolverTraits& traits = traits_of(solver);
  const Equation equation = traits.ito ? closed_form<Reverting<Noise::kDiagonal, Calculus::kIto>>(parameters)
                            : traits.stratonovich
                                ? closed_form<Reverting<Noise::kDiagonal, Calculus::kStratonovich>>(parameters)
                                : closed_form<Reverting<Noise::kAdditive, Calculus::kIto>>(parameters);
  // On the tape, fields are written as users write them there, and as compare_sde.py gives them to torchsde.
  const Equation functions{[](double /*t*/, const Var& x) { return -0.5 * x; },
                           [](double /*t*/, const Var& x) { return 0.3 * sqrt(square(x) + 1); }, equation.noise,
                           equation.calculus};
  const bool as_functions = route == Route::kUnfused && equation.noise == Noise::kDiagonal;
  while (state.KeepRunning()) end_states(as_functions ? functions : equation, solver, route);
}

void time_heston_gradient(benchmark::State& state, Route route) {
  const Var parameters = Var::leaf(vector_of({3, 0.04F, 0.3F, -0.7F}).value());
  while (state.KeepRunning())
    grad(mean(square(end_states(closed_form<Heston>(parameters), Solver::kEuler, route))), {parameters});
}

// One query an iteration, sweeping over the steps forwards and then backwards. Without a grid, the tree does the work.
void time_queries(benchmark::State& state, Index paths, Index steps, bool with_grid, bool backwards) {
  const TimeGrid times = TimeGrid::uniform(0, 1, steps + 1);
  std::optional<BrownianInterval> motion;
  const auto query = [&](Index step, Index count) {
    motion->query(times[step], times[step + 1], {0, count}, cpu_device());
  };
  for (Index done = 0; state.KeepRunning(); ++done) {
    if (done % steps == 0) {
      state.PauseTiming();
      motion.emplace(with_grid ? times : TimeGrid({0, 1}), 4, done);
      if (backwards) motion->plan(times);
      state.ResumeTiming();
    }
    query(backwards ? steps - 1 - done % steps : done % steps, paths);
  }
}

}  // namespace

void register_sde_benchmarks() {
  for (const Route route : {Route::kFused, Route::kUnfused}) {
    const std::string_view route_name = kRouteNames.at(static_cast<std::size_t>(route));
    for (std::size_t i = 0; i < kSolvers.size(); ++i) {
      benchmark::RegisterBenchmark(message("solver/", kSolverNames.at(i), '/', route_name).c_str(), time_solver,
                                   static_cast<Solver>(i), route)
          ->Unit(benchmark::kMillisecond);
    }
    benchmark::RegisterBenchmark(message("solver/heston_gradient/", route_name).c_str(), time_heston_gradient, route)
        ->Unit(benchmark::kMillisecond);
  }
  for (const auto& [paths, steps] :
       {std::pair<Index, Index>{256, 100}, {256, 10'000}, {256, 1'000'000}, {32768, 100}}) {
    for (const int mode : {0, 1, 2, 3}) {
      const std::string name = message("interval/", paths, '/', steps, mode < 2 ? "/grid" : "/tree",
                                       mode % 2 == 0 ? "/forwards" : "/backwards");
      benchmark::RegisterBenchmark(name.c_str(), time_queries, paths, steps, mode < 2, mode % 2 == 1)
          ->Unit(benchmark::kMicrosecond)
          ->Iterations(paths > 256 ? 500 : 20'000);
    }
  }
}

}  // namespace fusde
