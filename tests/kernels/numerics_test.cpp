// The ways in which a solver quietly goes wrong.
#include <cmath>
#include <limits>

#include <fusde/autodiff/ops.hpp>
#include <fusde/core/error.hpp>
#include <fusde/gan/losses.hpp>
#include <fusde/kernels/devices.hpp>
#include <fusde/sde/traced_fields.hpp>

#include "support/checks.hpp"
#include "support/devices.hpp"

namespace fusde {
namespace {

constexpr std::array kRoutes{Route::kFused, Route::kUnfused};

class Numerics : public DeviceTest {
 protected:
  // `time t + state x + bias`, for a state of one number.
  Mlp linear(double time, double state, double bias, bool final_tanh = false) const {
    return {{{2, 1}, Activation::kTanh, final_tanh}, tensor({3}, {time, state, bias})};
  }

  Control silence(const TimeGrid& times) const {
    return Control::from_increments(tensor({1, times.steps(), 1}, std::vector<double>(times.steps())));
  }

  double last_state(const Mlp& drift, double start, const TimeGrid& times, SolveOptions options) const {
    options.save = Save::kLastPoint;
    options.check_finite = false;
    return solve({drift, linear(0, 0, 0), Noise::kGeneral,
                  options.solver == Solver::kEuler ? Calculus::kIto : Calculus::kStratonovich},
                 tensor({1, 1}, {start}), times, silence(times), options)
        .values.value()
        .item();
  }
};
FUSDE_INSTANTIATE_ON_EVERY_DEVICE(Numerics);

TEST_P(Numerics, AUnitFieldFollowsThePathWhateverItsTimes) {
  const Var path = tensor({1, 4, 1}, {0, 1, 3, 7});
  const TimeGrid knots({0, 0.1, 5, 6});
  const NeuralFields fields{linear(0, 0, 0), linear(0, 0, 1)};
  for (std::size_t solver = 0; solver < kTableauSolverNames.size(); ++solver) {
    for (const Route route : kRoutes) {
      const SolveOptions options{.solver = static_cast<Solver>(solver), .route = route};
      EXPECT_EQ(numbers(solve(fields, tensor({1, 1}, {0}), knots, Control::linear(path), options).values),
                numbers(path));
    }
  }
  const TimeGrid finer({0, 0.05, 5.5, 6});
  EXPECT_EQ(numbers(solve(fields, tensor({1, 1}, {0}), finer, Control::linear(path, knots)).values),
            (std::vector<double>{0, 0.5, 5, 7}));
}

TEST_P(Numerics, EpochSecondsKeepTheirSteps) {
  constexpr double kEpoch = 1.7e9;
  for (const Route route : kRoutes) {
    const SolveOptions options{.clock = {kEpoch, 1}, .route = route};
    EXPECT_NEAR(last_state(linear(1, 0, 0), 0, TimeGrid::uniform(kEpoch, kEpoch + 10, 21), options), 50, 1e-4);
  }
}

TEST_P(Numerics, VeryFineStepsAddUp) {
  const Index steps = GetParam() == "emulated" ? 10'000 : 100'000;
  const double horizon = 5e-7 * static_cast<double>(steps);
  for (const Route route : kRoutes) {
    if (route == Route::kUnfused && GetParam() != "cpu") continue;
    EXPECT_NEAR(last_state(linear(0, 0, 1), 100, TimeGrid::uniform(0, horizon, steps + 1),
                           {.solver = Solver::kEuler, .route = route}),
                100 + horizon, 1e-5);
  }
}

TEST_P(Numerics, NaNComesOutWhereItGoesIn) {
  const TimeGrid times({0, 1, 2});
  for (std::size_t activation = 0; activation < kActivationNames.size(); ++activation) {
    const MlpLayout layout{{2, 1, 1}, static_cast<Activation>(activation), true};
    for (const Route route : kRoutes) {
      EXPECT_TRUE(std::isnan(last_state(Mlp(layout, tensor({5}, {0, 1, NAN, 1, 0})), 1, times, {.route = route})));
      const Mlp field(layout, tensor({5}, {0, 1, 0, 1, 0}));
      const Control control = Control::from_increments(tensor({2, 2, 1}, {1, NAN, 1, 1}));
      const std::vector<double> states =
          numbers(solve({field, field}, tensor({2, 1}, {1, 1}), times, control, {.route = route, .check_finite = false})
                      .values);
      for (std::size_t i = 0; i < states.size(); ++i) EXPECT_EQ(std::isnan(states[i]), i == 2) << i;
    }
  }
}

TEST_P(Numerics, TanhIsAccurateNearZeroAndSaturates) {
  for (const double x : {1e-20, -1e-6, 1e-3, 0.3, -2.0, 8.9, 9.1, -1e30}) {
    const double got = last_state(linear(0, 0, x, true), 0, TimeGrid({0, 1}), {.solver = Solver::kEuler});
    EXPECT_NEAR(got / std::tanh(x), 1, 5e-7) << x;
  }
}

TEST(Activations, TheCpuFormulasAreAccurateEverywhere) {
  std::vector<float> inputs;
  for (int i = -8000; i <= 8000; ++i) inputs.push_back(static_cast<float>(i) / 100);
  const Array x({std::ssize(inputs)}, inputs);
  for (Var (*function)(const Var&) : std::initializer_list<Var (*)(const Var&)>{tanh, sigmoid, softplus}) {
    const std::vector<double> got = numbers(function(Tensor(x, cpu_device())));
    const std::vector<double> expected = numbers(function(Tensor(x.as(DType::kFloat64), cpu_device())));
    // An exponential magnifies its argument's rounding.
    for (std::size_t i = 0; i < got.size(); ++i)
      ASSERT_NEAR(got[i], expected[i], std::abs(expected[i]) * (6e-7 + 1e-7 * std::abs(inputs[i]))) << inputs[i];
  }
}

TEST_P(Numerics, ReversibleHeunReportsItsStatesParting) {
  const TimeGrid times = TimeGrid::uniform(0, 20, 201);
  for (const Route route : kRoutes) {
    const SolveOptions reversible{.solver = Solver::kReversibleHeun, .route = route};
    EXPECT_THROW(last_state(linear(0, -1, 0), 1, times, reversible), NumericalError);
    EXPECT_THROW(last_state(linear(0, -1, 0, true), 1, times, reversible), NumericalError);
    EXPECT_NEAR(last_state(linear(0, -1, 0), 1, TimeGrid::uniform(0, 1, 11), reversible), std::exp(-1), 2e-3);
    EXPECT_NEAR(last_state(linear(0, -1, 0), 1, times, {.route = route}), 0, 1e-6);
  }
}

// Unit steps along rough paths part the two states by as much as the state moves, which is no instability.
TEST_P(Numerics, ReversibleHeunJudgesEachPathByItselfAndLetsRoughOnesPass) {
  const Index batch = GetParam() == "cpu" ? 2000 : 20;
  const Mlp field = Mlp::random({{5, 16, 4}, Activation::kLipswish, true}, 1, device());
  const Control rough = Control::from_increments(4 * random({batch, 63, 1}, 2));
  EXPECT_NO_THROW(solve({field, field}, 0 * random({batch, 4}, 3), TimeGrid::uniform(0, 63, 64), rough,
                        {.solver = Solver::kReversibleHeun, .clock = {0, 0.01}}));

  // Only the second path decays, and it is far the smaller.
  const TimeGrid times = TimeGrid::uniform(0, 20, 201);
  const Var rates = tensor({2, 1}, {0, -1});
  EXPECT_TRUE(fails_with("path 1 ended", [&] {
    solve({[&](const Var&, const Var& x) { return rates * x; }, linear(0, 0, 0)}, tensor({2, 1}, {1e12, 1}), times,
          Control::from_increments(0 * random({2, 200, 1}, 1)), {.solver = Solver::kReversibleHeun});
  }));
}

TEST(Steps, AFloat32GridTakesOneStepAnInterval) {
  for (const int steps : {100, 252, 1000, 3650}) {
    for (const float last : {1.0F, 7.3F, 365.0F}) {
      std::vector<double> times;
      for (int i = 0; i <= steps; ++i) times.push_back(static_cast<float>(i) * (last / static_cast<float>(steps)));
      EXPECT_EQ(TimeGrid(times).refined(double{last} / steps).steps(), steps);
      EXPECT_EQ(TimeGrid(times).refined(double{last} / steps / 3).steps(), 3 * steps);
      EXPECT_EQ(TimeGrid(times).refined(double{last} / steps * 0.98).steps(), 2 * steps);
    }
  }
}

TEST_P(Numerics, APenaltyOnAZeroSlopeHasAFiniteGradient) {
  Critic critic{Networks::random_critic({}, 1, device()), {TimeGrid::uniform(0, 1, 4)}};
  assign(critic.networks.readout.parameters().value(), tensor({17}, std::vector<double>(17)).value());
  const Var penalty = gradient_penalty(critic_slope(critic, random({2, 4, 1}, 1)), Penalty::kTwoSided);
  EXPECT_EQ(penalty.value().item(), 1);
  for (const Var& gradient : grad(penalty, critic.networks.parameters()))
    EXPECT_TRUE(gradient.value().to_array().all_finite());
}

TEST_P(Numerics, ASolveLeavesTheFloatingPointModeAlone) {
  last_state(linear(0, -1, 0), 1, TimeGrid({0, 1}), {});
  volatile float tiny = std::numeric_limits<float>::min();
  EXPECT_EQ(tiny / 4 * 4, tiny);
}

TEST_P(Numerics, WhatCannotBeFusedSaysSo) {
  const TimeGrid times({0, 1});
  const Mlp wide = Mlp::random({{2, 2100, 2100, 1}}, 1, device());
  EXPECT_FALSE(can_fuse({wide, wide}));
  if (GetParam() != "emulated") {
    EXPECT_EQ(solve({wide, wide}, tensor({1, 1}, {1}), times, silence(times)).route, Route::kUnfused);
  }
  const Mlp conditioned({{3, 1}}, tensor({4}, {0, 0, 3, 0}));
  const Var condition = Var::leaf(tensor({1, 1}, {1}).value());
  const Solution solution =
      solve({conditioned, conditioned}, tensor({1, 1}, {1}), times, silence(times), {.condition = condition});
  EXPECT_EQ(solution.route, Route::kFused);
  EXPECT_EQ(grad(sum(solution.values), {condition})[0].value().item(), 3);
  EXPECT_TRUE(fails_with("must map 2 inputs", [&] {
    solve({conditioned, conditioned}, tensor({1, 1}, {1}), times, silence(times));
  }));
  EXPECT_TRUE(fails_with("increasing", [] { TimeGrid({0, 1, 1}); }));
}

}  // namespace
}  // namespace fusde
