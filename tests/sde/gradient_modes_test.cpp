#include <cmath>

#include <fusde/autodiff/ops.hpp>
#include <fusde/core/error.hpp>
#include <fusde/kernels/devices.hpp>
#include <fusde/sde/solve.hpp>

#include "support/checks.hpp"
#include "support/devices.hpp"

namespace fusde {
namespace {

FUSDE_ON_EVERY_DEVICE(Modes);

struct Trial {
  DevicePtr device;
  DType dtype;
  Index steps;
  bool brownian = false;
  bool second_order = true;
  bool physics = false;  // a function that mixes a known term with the MLP
};

struct Results {
  Vars values;
  Route route;
};

// The outputs, their gradients, and the gradients of a penalty on those.
Results differentiate(const Trial& setup, SolveOptions options) {
  const auto normal = [&](Seed seed, const Shape& shape) {
    return Var(standard_normal(seed, {0, 1}, shape.count(), setup.device, setup.dtype).view(shape));
  };
  const Mlp drift = Mlp::random({{4, 8, 3}, Activation::kLipswish, true}, 1, setup.device, setup.dtype);
  const Mlp diffusion = Mlp::random({{4, 8, 6}, Activation::kLipswish, true}, 2, setup.device, setup.dtype);
  Vars inputs{Var::leaf(normal(3, {5, 3}).value()), drift.parameters(), diffusion.parameters()};
  const auto steps = static_cast<double>(setup.steps);
  if (!setup.brownian) inputs.push_back(Var::leaf((std::pow(steps, -0.5) * normal(4, {5, setup.steps, 2})).value()));
  Equation equation{drift, diffusion};
  if (setup.physics) {
    // One captured variable is computed from another.
    const Var rate = inputs.emplace_back(Var::leaf(normal(5, {}).value()));
    equation.drift = [=, squared = square(rate)](double t, const Var& x) {
      return drift(pad(x, 1, 1, 0) + t) - 0.1 * (squared * x) + rate;
    };
  }
  BrownianInterval motion(TimeGrid::uniform(0, 1, setup.steps + 1), 2, 6);
  options.step = 1 / steps;
  const Solution solution =
      solve(equation, inputs[0], TimeGrid({0, 0.25, 0.75, 1}),
            setup.brownian ? Control::brownian(motion) : Control::from_increments(inputs[3]), options);
  const Vars first = grad(sum(square(solution.values + normal(7, solution.values.shape()))), inputs,
                          setup.second_order ? Gradient::kDifferentiable : Gradient::kConstant);
  Results results{first, solution.route};
  results.values.push_back(solution.values);
  if (!setup.second_order) return results;
  const Var penalty = setup.brownian ? sum(square(first[0])) : sum(square(first[0])) + mean(square(first.back()));
  for (const Var& gradient : grad(penalty, inputs)) results.values.push_back(gradient);
  return results;
}

double worst_error(const Results& got, const Results& expected) {
  double worst = 0;
  for (std::size_t i = 0; i < got.values.size(); ++i)
    worst = std::max(worst, relative_error(got.values[i], expected.values[i]));
  return worst;
}

TEST_P(Modes, ReversibleGradientsOfBothOrdersEqualBackpropagation) {
  for (const bool brownian : {false, true}) {
    const SolveOptions reversible{.solver = Solver::kReversibleHeun, .gradients = GradientMode::kReversible};
    const Results exact = differentiate({cpu_device(), DType::kFloat64, 120, brownian}, {Solver::kReversibleHeun});
    EXPECT_LT(worst_error(differentiate({cpu_device(), DType::kFloat64, 120, brownian}, reversible), exact), 1e-10);
    const Results fused = differentiate({device(), DType::kFloat32, 120, brownian}, reversible);
    EXPECT_LT(worst_error(fused, exact), 1e-4);
    EXPECT_EQ(fused.route, Route::kFused);
  }
}

TEST_P(Modes, ABudgetChangesNoGradient) {
  for (const Solver solver : {Solver::kMidpoint, Solver::kReversibleHeun}) {
    const Trial setup{device(), DType::kFloat32, 60};
    EXPECT_LT(
        worst_error(differentiate(setup, {.solver = solver, .memory_budget = 30'000}), differentiate(setup, {solver})),
        3e-5);
  }
  EXPECT_TRUE(fails_with("needs a memory budget of", [&] {
    differentiate({device(), DType::kFloat32, 60}, {.memory_budget = 100});
  }));
}

TEST(GradientModes, FindWhatAFunctionCaptures) {
  const Trial setup{cpu_device(), DType::kFloat64, 120, false, true, true};
  const Results exact = differentiate(setup, {Solver::kReversibleHeun});
  EXPECT_LT(
      worst_error(differentiate(setup, {.solver = Solver::kReversibleHeun, .gradients = GradientMode::kReversible}),
                  exact),
      1e-10);
  EXPECT_LT(worst_error(differentiate(setup, {.solver = Solver::kReversibleHeun, .memory_budget = 1 << 20}), exact),
            1e-10);
}

TEST(GradientModes, WorkingMemoryIsBounded) {
  const auto peak = [](Index steps, const SolveOptions& options) {
    const DevicePtr device = cpu_device(1);
    differentiate({device, DType::kFloat32, steps, true}, options);
    return device->pool().usage().peak_bytes;
  };
  const SolveOptions reversible{.solver = Solver::kReversibleHeun, .gradients = GradientMode::kReversible};
  EXPECT_LE(peak(100'000, reversible), peak(100, reversible) + 4096);
  EXPECT_GT(peak(10'000, {}), 4 << 20);
  EXPECT_LT(peak(10'000, {.memory_budget = 1 << 20}), 1 << 20);
}

TEST(GradientModes, TheContinuousAdjointConvergesAndRefusesASecondDerivative) {
  const SolveOptions adjoint{.gradients = GradientMode::kContinuousAdjoint};
  const auto error = [&](Index steps, bool brownian) {
    const Trial setup{cpu_device(), DType::kFloat64, steps, brownian, false, true};
    return worst_error(differentiate(setup, adjoint), differentiate(setup, {}));
  };
  for (const bool brownian : {false, true}) {
    EXPECT_LT(error(512, brownian), std::min(1e-3, error(8, brownian) / 10));
  }
  EXPECT_TRUE(fails_with("cannot be differentiated again", [&] {
    differentiate({cpu_device(), DType::kFloat64, 8}, adjoint);
  }));
}

TEST(GradientModes, AFailureToReconstructTheStartIsReported) {
  const Mlp decay({{2, 1}}, Tensor(Array({3}, std::vector<float>{0, -1, 0}), cpu_device()));
  const Var start = Var::leaf(Tensor(Array({1, 1}, std::vector<float>{1}), cpu_device()));
  const Control silence = Control::from_increments(filled(start.value(), {1, 400, 1}, 0));
  const Solution solution = solve({decay, decay}, start, TimeGrid({0, 40}), silence,
                                  {.solver = Solver::kReversibleHeun,
                                   .reversible_tolerance = HUGE_VAL,
                                   .gradients = GradientMode::kReversible,
                                   .step = 0.1});
  EXPECT_TRUE(fails_with("missed the start", [&] { grad(sum(solution.values), {start}); }));
}

}  // namespace
}  // namespace fusde
