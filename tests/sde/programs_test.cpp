// Fields of tape ops, fused, against the same fields on the tape in float64.
#include <cmath>
#include <future>

#include <hwy/targets.h>

#include <fusde/autodiff/ops.hpp>
#include <fusde/core/error.hpp>
#include <fusde/kernels/devices.hpp>
#include <fusde/sde/kl.hpp>

#include "emulated_device.hpp"
#include "support/checks.hpp"
#include "support/devices.hpp"

namespace fusde {
namespace {

FUSDE_ON_EVERY_DEVICE(Programs);

class Picker {
 public:
  explicit Picker(Seed seed) : seed_(seed) {}
  Index operator()(Index low, Index high) {
    return low + static_cast<Index>(split_seed(seed_, draws_++) % (high - low + 1));
  }

 private:
  Seed seed_;
  std::uint64_t draws_ = 0;
};

// The tracked inputs of a trial, the same on every device and in either precision.
struct Leaves {
  Var operator()(const Shape& shape, double scale = 0.5) {
    const Var values = standard_normal(100 + all.size(), {0, 1}, shape.count(), device, dtype).view(shape);
    return all.emplace_back(Var::leaf((scale * values).value()));
  }

  DevicePtr device;
  DType dtype;
  Vars all;
};

using Layer = std::function<Var(const Var& t, const Var& x)>;

// Smooth, so that rounding cannot put the two precisions on different sides of a kink.
Var smooth_function(Index which, const Var& x) {
  switch (which) {
    case 0: return tanh(x);
    case 1: return sigmoid(x) * x;
    case 2: return softplus(x) - 0.5;
    case 3: return silu(x);
    case 4: return gelu(x);
    case 5: return sin(x) + 0.5 * cos(2 * x);
    case 6: return atan(x);
    case 7: return log1p(square(x));
    case 8: return expm1(-square(x)) + exp(tanh(x));
    case 9: return x / sqrt(square(x) + 1);
    case 10: return pow(softplus(x) + 0.5, tanh(x));
    default: return log(square(x) + 2);
  }
}

Layer random_layer(Picker& pick, Leaves& leaves, Index batch, Index& size) {
  const Index in = size;
  const auto dense = [&](Index outputs) -> Layer {
    size = outputs;
    return [weights = leaves({in, outputs}, 1 / std::sqrt(in)), bias = leaves({outputs})](const Var&, const Var& x) {
      return matmul(x, weights) + bias;
    };
  };
  switch (pick(0, 10)) {
    case 0:
    case 1:
    case 2: return dense(pick(1, 40));
    case 3: size += 1 + in; return [](const Var& t, const Var& x) { return concat({x, sin(t), tanh(x)}, 1); };
    case 4: {
      std::vector<Index> order(size = pick(1, 20));
      for (Index& index : order) index = pick(0, in - 1);
      return [order](const Var&, const Var& x) { return take(x, 1, order); };
    }
    case 5:
      return [row = leaves({batch, in}), gain = leaves({})](const Var& t, const Var& x) { return x * row + gain * t; };
    case 6: return [gain = leaves({in})](const Var&, const Var& x) { return gain * layer_norm(x, 0.1); };
    case 7: return [](const Var&, const Var& x) { return x - 0.3 * mean(x.detached(), 1); };
    default: return [which = pick(0, 11)](const Var&, const Var& x) { return smooth_function(which, x); };
  }
}

Field random_field(Picker& pick, Leaves& leaves, Index batch, Index state, Index outputs, bool sees_state) {
  Index size = state;
  std::vector<Layer> layers(pick(0, 6));
  for (Layer& layer : layers) layer = random_layer(pick, leaves, batch, size);
  const Var weights = leaves({outputs, size}, 0.5 / std::sqrt(size));
  const auto field = [=](const Var& t, const Var& x) {
    Var value = sees_state ? x : broadcast(t + 0.5, x.shape());
    for (const Layer& layer : layers) value = layer(t, value);
    return 0.5 * tanh(matmul(value, weights, {.transpose_b = true}));
  };
  if (pick(0, 1) == 0) return field;
  return [=, table = leaves({2, outputs})](double t, const Var& x) {
    const Var value = field(filled(x.value(), {batch, 1}, t), x) + slice(table, 0, t < 0.2 ? 0 : 1, t < 0.2 ? 1 : 2);
    return t < 0.4 ? (1 + t) * value : tanh(value);
  };
}

struct Method {
  Solver solver;
  Noise noise;
  Calculus calculus;
};

std::vector<Method> every_method() {
  std::vector<Method> methods;
  for (std::size_t index = 0; index < kSolvers.size(); ++index) {
    const SolverTraits& solver = kSolvers.at(index);
    for (const Noise noise : {Noise::kGeneral, Noise::kDiagonal, Noise::kScalar, Noise::kAdditive}) {
      if (noise < solver.widest_noise) continue;
      if (solver.ito) methods.push_back({static_cast<Solver>(index), noise, Calculus::kIto});
      if (solver.stratonovich || !solver.ito)
        methods.push_back({static_cast<Solver>(index), noise, Calculus::kStratonovich});
    }
  }
  return methods;
}

// The solution, its gradients and, but for an adjoint, the gradients of a function of those.
Vars derivatives(Seed seed, const DevicePtr& device, DType dtype, SolveOptions options = {}) {
  const Method method = every_method().at(seed % every_method().size());
  Picker pick(seed);
  Leaves leaves{device, dtype};
  const Index batch = std::array{1, 3, 7, 19, 70}.at(pick(0, device->name() == "cpu" && seed > 100 ? 4 : 3));
  const Index state = pick(1, 18);
  const Index channels = method.noise == Noise::kDiagonal ? state : method.noise == Noise::kScalar ? 1 : pick(1, 3);
  const Var start = leaves({batch, state});
  const Field drift = random_field(pick, leaves, batch, state, state, true);
  const Field diffusion =
      random_field(pick, leaves, batch, state, method.noise == Noise::kDiagonal ? state : state * channels,
                   method.noise != Noise::kAdditive);
  BrownianInterval motion(TimeGrid({0, 1}), channels, seed, {traits_of(method.solver).needs});
  const bool supplied = traits_of(method.solver).needs == LevyArea::kNone && pick(0, 1) == 0;
  const Control control = supplied ? Control::from_increments(leaves({batch, 3, channels})) : Control::brownian(motion);
  options.solver = method.solver;
  options.step = 0.25;
  options.reversible_tolerance = HUGE_VAL;
  const Solution solution =
      solve({drift, diffusion, method.noise, method.calculus}, start, TimeGrid({0, 0.25, 0.75}), control, options);
  EXPECT_EQ(solution.route, dtype == DType::kFloat32 ? Route::kFused : Route::kUnfused);
  const auto as_one = [](const Vars& parts) {
    Vars rows;
    for (const Var& part : parts) rows.push_back(reshape(part, {part.value().count()}));
    return concat(rows, 0);
  };
  const bool again = options.gradients != GradientMode::kContinuousAdjoint;
  const Var first =
      as_one(grad(sum(sin(solution.values)), leaves.all, again ? Gradient::kDifferentiable : Gradient::kConstant));
  // The start's share would hide an error in the others'.
  const Var rest = slice(first, 0, batch * state, first.shape()[0]);
  return {solution.values, first, rest, again ? as_one(grad(sum(square(first)), leaves.all)) : first};
}

void expect_twin_agrees(Seed seed, const DevicePtr& device, const SolveOptions& options = {}) {
  SCOPED_TRACE(seed);
  const Vars got = derivatives(seed, device, DType::kFloat32, options);
  const Vars expected = derivatives(seed, cpu_device(), DType::kFloat64, options);
  for (std::size_t i = 0; i < got.size(); ++i) EXPECT_LT(relative_error(got[i], expected[i]), 2e-4) << "result " << i;
}

TEST_P(Programs, RandomFieldsMatchTheTwinToSecondOrder) {
  for (Seed seed = 0; seed < every_method().size(); ++seed) expect_twin_agrees(seed, device());
}

// Which of the two runs depends on how long NVRTC takes, so any difference would make runs unrepeatable.
class Specialised : public DeviceTest {
 protected:
  DevicePtr device_that(Specialise policy) const {
    return GetParam() == "cuda" ? cuda_device({.specialise = policy}) : emulated_cuda_device({.specialise = policy});
  }
};
INSTANTIATE_TEST_SUITE_P(, Specialised, testing::Values("emulated", "cuda"),
                         [](const auto& info) { return info.param; });

TEST_P(Specialised, KernelsGiveTheInterpretersBits) {
  std::vector<std::future<void>> checks;
  for (Seed seed = 1; seed < every_method().size(); seed += GetParam() == "cuda" ? 4 : 20) {
    checks.push_back(std::async(std::launch::async, [this, seed] {
      const Vars got = derivatives(seed, device_that(Specialise::kAtOnce), DType::kFloat32);
      const Vars expected = derivatives(seed, device_that(Specialise::kNever), DType::kFloat32);
      for (std::size_t i = 0; i < got.size(); ++i)
        EXPECT_EQ(relative_error(got[i], expected[i]), 0) << seed << ' ' << i;
    }));
  }
  for (std::future<void>& check : checks) check.get();
}

TEST_P(Programs, TheFusedAdjointMatchesTheTwin) {
  for (Seed seed = 0; seed < every_method().size(); seed += 3)
    expect_twin_agrees(seed, device(), {.gradients = GradientMode::kContinuousAdjoint});
}

TEST(ProgramsOnCpu, ManyRandomFieldsMatchTheTwinOnEveryInstructionSet) {
  Seed seed = 101;
  for (std::int64_t targets = hwy::SupportedTargets(); targets != 0; targets &= targets - 1) {
    hwy::SetSupportedTargetsForTest(targets);
    for (int trial = 0; trial < 25; ++trial) expect_twin_agrees(seed++, cpu_device());
  }
  hwy::SetSupportedTargetsForTest(0);
}

TEST(ProgramsOnCpu, APathHasTheSameBitsInEveryBatch) {
  const auto last_states = [](Index batch) {
    Leaves leaves{cpu_device(), DType::kFloat32};
    const Var weights = leaves({21, 21}, 0.2);
    const auto field = [=](const Var& t, const Var& x) { return sin(layer_norm(matmul(gelu(x), weights)) + t); };
    BrownianInterval motion(TimeGrid({0, 1}), 21, 1);
    const Var start = standard_normal(2, {0, batch}, 21, cpu_device());
    return numbers(
        slice(solve({field, field, Noise::kDiagonal}, start, TimeGrid({0, 1}), Control::brownian(motion), {.step = 0.2})
                  .values,
              0, 0, 1));
  };
  for (const Index batch : {9, 100, 300}) EXPECT_EQ(last_states(batch), last_states(1)) << batch;
}

// The drift on both routes, with its gradient in the start.
void expect_route(const DevicePtr& device, const Field& drift, Route route) {
  const auto run = [&](Route asked) {
    const Var start = Var::leaf(standard_normal(1, {0, 5}, 3, device));
    BrownianInterval motion(TimeGrid({0, 1}), 3, 2);
    const Solution solution = solve({drift, [](double, const Var& x) { return 0.1 * x; }, Noise::kDiagonal}, start,
                                    TimeGrid({0, 1}), Control::brownian(motion), {.route = asked, .step = 0.25});
    EXPECT_EQ(solution.route, asked == Route::kFused ? route : asked);
    return concat({flatten(solution.values), grad(sum(square(solution.values)), {start})[0]}, 1);
  };
  EXPECT_LT(relative_error(run(Route::kFused), run(Route::kUnfused)), 1e-4);
}

TEST_P(Programs, KinksAndInnerGradientsAreFused) {
  const auto kinked = [](double, const Var& x) {
    return where(x, relu(x) + abs(x), elu(x)) + maximum(x, -x) * less(x, 0.5 * x) +
           minimum(clamp(x, -0.5, 0.5), square(x));
  };
  expect_route(device(), kinked, Route::kFused);
  const Mlp energy = Mlp::random({{3, 8, 1}}, 1, device());
  for (const Gradient kind : {Gradient::kConstant, Gradient::kDifferentiable})
    expect_route(
        device(), [&](double, const Var& x) { return -grad(sum(energy(x)), {x}, kind)[0]; }, Route::kFused);
  expect_route(
      device(), [](double, const Var& x) { return x * Var::leaf(x.value()); }, Route::kFused);
}

TEST_P(Programs, WhatMixesPathsOrReadsTheStateRunsOnTheTape) {
  expect_route(
      device(), [](double, const Var& x) { return mean(x, 0) - x; }, Route::kUnfused);
  expect_route(
      device(), [](double, const Var& x) { return matmul(matmul(x, tanh(transpose(x))), 0.1 * x); }, Route::kUnfused);
  expect_route(
      device(), [](double, const Var& x) { return x.value().values<float>()[0] > 0 ? -x : x; }, Route::kUnfused);
}

TEST_P(Programs, EachPathOnItsOwnTimesIsThatPathAlone) {
  const std::vector<TimeGrid> grids{TimeGrid({0, 0.3, 1}), TimeGrid({0.2, 0.25, 0.5}), TimeGrid({0.1, 0.9, 0.95})};
  const auto drift = [](const Var& t, const Var& x) { return sin(3 * t) - x; };
  const auto diffusion = [](const Var& t, const Var& x) { return 0.3 * tanh(x + t); };
  for (const Solver solver : {Solver::kSrk, Solver::kMilstein, Solver::kReversibleHeun}) {
    for (const Route route : {Route::kFused, Route::kUnfused}) {
      const Equation equation{drift, diffusion, Noise::kDiagonal,
                              traits_of(solver).ito ? Calculus::kIto : Calculus::kStratonovich};
      const SolveOptions options{.solver = solver, .route = route, .step = 0.1};
      const Var start = Var::leaf(random({3, 2}, 1).value());
      BrownianInterval motion(TimeGrid({0, 1}), 2, 3, {LevyArea::kSpaceTime});
      const Solution together = solve(equation, start, grids, Control::brownian(motion), options);
      EXPECT_EQ(together.route, route);
      Vars rows;
      for (Index path = 0; path < 3; ++path)
        rows.push_back(
            solve(equation, slice(start, 0, path, path + 1), grids[path], Control::brownian(motion, path), options)
                .values);
      const Var alone = concat(rows, 0);
      EXPECT_LT(relative_error(together.values, alone), 1e-5);
      EXPECT_LT(relative_error(grad(sum(square(together.values)), {start})[0], grad(sum(square(alone)), {start})[0]),
                1e-5);
    }
  }
}

// With correlation 0.9 and a gap of (1, -1), the KL grows by 1 / (1 - 0.9) in unit time.
TEST_P(Programs, TheKlIsFusedAndCountsCorrelation) {
  const Var gap = tensor({2}, {1, -1});
  const auto zero = [](double, const Var& x) { return 0 * x; };
  for (const Noise noise : {Noise::kDiagonal, Noise::kGeneral}) {
    const Var unit = noise == Noise::kDiagonal ? tensor({2}, {1, 1}) : tensor({4}, {1, 0, 0, 1});
    BrownianInterval motion(TimeGrid::uniform(0, 1, 11), 2, 2, {.correlation = {1, 0.9, 0.9, 1}});
    const KlSolution solution =
        solve_with_kl({[&](double, const Var& x) { return 0 * x + gap; },
                       [&](double, const Var&) {
                         return broadcast(unit, {3, unit.shape()[0]});
                       },
                       noise},
                      zero, random({3, 2}, 1), TimeGrid({0, 1}), Control::brownian(motion), {.step = 0.1});
    EXPECT_NEAR(mean_of(solution.kl), 10, 1e-3);
    EXPECT_EQ(solution.route, Route::kFused);
  }
}

}  // namespace
}  // namespace fusde
