#include <fusde/gan/simulate.hpp>

#include <numbers>
#include <numeric>
#include <utility>

#include <fusde/kernels/devices.hpp>
#include <fusde/sde/closed_form.hpp>
#include <fusde/sde/heston.hpp>
#include <fusde/sde/jumps.hpp>
#include <fusde/sde/solve.hpp>

namespace fusde {
namespace {

// The first state of each is the one that is seen.

template <int kStates>
struct Additive {
  static constexpr int kState = kStates;
  static constexpr int kChannels = 1;
  static constexpr int kParameters = 1;
  static constexpr Noise kNoise = Noise::kAdditive;
  static constexpr Calculus kCalculus = Calculus::kIto;

  template <class T>
  static std::array<T, kState> diffusion(const T& /*t*/, const std::array<T, kState>& /*x*/,
                                         const std::array<T, 1>& p) {
    std::array<T, kState> column{};
    column.back() = p[0];
    return column;
  }
};

struct Ou : Additive<1> {
  template <class T>
  static std::array<T, 1> drift(const T& t, const std::array<T, 1>& x, const std::array<T, 1>& /*p*/) {
    return {0.02F * t - 0.1F * x[0]};
  }
};

struct DoubleWell : Additive<1> {
  template <class T>
  static std::array<T, 1> drift(const T& /*t*/, const std::array<T, 1>& x, const std::array<T, 1>& /*p*/) {
    return {x[0] - x[0] * x[0] * x[0]};
  }
};

struct Oscillator : Additive<2> {
  template <class T>
  static std::array<T, 2> drift(const T& /*t*/, const std::array<T, 2>& x, const std::array<T, 1>& /*p*/) {
    constexpr float kFrequency = 2 * std::numbers::pi_v<float> / 12;
    return {x[1], -kFrequency * kFrequency * x[0] - 2 * 0.08F * kFrequency * x[1]};
  }
};

struct Recipe {
  Equation equation;
  Solver solver;
  double spacing;  // of 64 points
  double step;
  double burn_in;  // to reach the stationary law
  std::vector<float> start;
  float start_spread;  // of the first state, uniformly to either side
};

Recipe recipe_for(Process process) {
  const auto parameters = [](const std::vector<float>& values) {
    return Var(Tensor(Array({std::ssize(values)}, values), cpu_device()));
  };
  switch (process) {
    case Process::kOu: return {closed_form<Ou>(parameters({0.4F})), Solver::kShark, 1, 0.25, 0, {0}, 1};
    case Process::kHeston:
      return {closed_form<Heston>(parameters({3, 0.04F, 0.45F, -0.7F})),
              Solver::kEuler,
              1.0 / 52,
              1.0 / 832,
              2,
              {0, 0.04F},
              0};
    case Process::kOscillator:
      return {closed_form<Oscillator>(parameters({0.2F})), Solver::kShark, 1, 0.125, 96, {0, 0}, 0};
    default: break;
  }
  return {closed_form<DoubleWell>(parameters({0.5F})), Solver::kShark, 0.25, 1.0 / 32, 16, {0}, 1};
}

// Exact, since the log price is a sum of independent increments.
Array simulate_merton(Seed seed, PathRange paths, Index points) {
  constexpr double kVolatility = 0.2;
  const TimeGrid times = TimeGrid::uniform(0, 63.0 / 252, points);
  const Tensor brownian = BrownianInterval(times, 3, seed).increments(times, paths, cpu_device());
  const Tensor law =
      brownian.holding({1, kJumpParameters}, {std::log(5.0), -0.05 / kVolatility, std::log(0.07 / kVolatility)});
  std::vector<double> values = pad(kVolatility * with_jumps(brownian, times, law), 1, 1, 0).value().values<double>();
  for (auto path = values.begin(); path != values.end(); path += points) std::partial_sum(path, path + points, path);
  return Array({paths.count, points, 1}, std::move(values)).as(DType::kFloat32);
}

}  // namespace

Array simulate(Process process, Seed seed, PathRange paths, Index points) {
  if (process == Process::kMerton) return simulate_merton(seed, paths, points);
  const Recipe recipe = recipe_for(process);
  std::vector<float> starts;
  for (Index path = 0; path < paths.count; ++path) {
    starts.insert(starts.end(), recipe.start.begin(), recipe.start.end());
    starts[path * recipe.start.size()] +=
        recipe.start_spread * static_cast<float>(2 * uniform_draw(split_seed(seed, 0), paths.first + path) - 1);
  }
  const auto run = [&](const Var& from, const TimeGrid& times, Seed noise, Save save) {
    const LevyArea area = traits_of(recipe.solver).needs;
    BrownianInterval motion(times.refined(recipe.step), recipe.equation.closed_form->channels, noise, {area});
    return solve(recipe.equation, from, times, Control::brownian(motion, paths.first),
                 {.solver = recipe.solver, .save = save, .step = recipe.step})
        .values;
  };
  Var start = Tensor(Array({paths.count, std::ssize(recipe.start)}, std::move(starts)), cpu_device());
  if (recipe.burn_in > 0) start = run(start, TimeGrid({0, recipe.burn_in}), split_seed(seed, 1), Save::kLastPoint);
  if (process == Process::kHeston) start = pad(slice(start, 1, 1, 2), 1, 1, 0);
  return slice(run(start, TimeGrid::uniform(0, 63 * recipe.spacing, points), split_seed(seed, 2), Save::kEveryPoint), 2,
               0, 1)
      .value()
      .to_array();
}

}  // namespace fusde
