#include <cmath>

#include <fusde/autodiff/ops.hpp>
#include <fusde/core/names.hpp>
#include <fusde/core/safetensors.hpp>
#include <fusde/kernels/devices.hpp>
#include <fusde/sde/solve.hpp>

#include "support/checks.hpp"

namespace fusde {
namespace {

Var constant(Shape shape, double value, DType dtype = DType::kFloat64) {
  return filled(Tensor({}, dtype, cpu_device()), std::move(shape), value);
}

Var identity(double /*t*/, const Var& x) { return x; }

TEST(Solvers, MatchTorchsdeOnTheSameIncrements) {
  const Safetensors cases = read_safetensors(fixture("torchsde/cases.safetensors"));
  const auto tensor = [&](const std::string& name) { return Var(Tensor(cases.arrays.at(name), cpu_device())); };
  int compared = 0;
  for (const std::string_view noise_name : kNoiseNames) {
    const auto noise = parse_name<Noise>("noise", kNoiseNames, noise_name);
    const auto drift = [&](double t, const Var& x) { return tanh(matmul(x, tensor("a"))) + 0.3 * t; };
    const auto diffusion = [&](double t, const Var& x) {
      if (noise == Noise::kDiagonal || noise == Noise::kScalar) return (1 + t) * sigmoid(x);
      return tanh(matmul(noise == Noise::kGeneral ? x : tensor("start"), tensor("b")) + t);
    };
    const Control control = Control::from_increments(
        tensor(message("w.", noise_name)), tensor(message("h.", noise_name)), tensor(message("area.", noise_name)));
    for (std::size_t i = 0; i < 2 * kSolvers.size(); ++i) {
      const std::string name = message(kSolverNames.at(i / 2), '.', noise_name, i % 2 == 0 ? ".stratonovich" : ".ito");
      if (!cases.arrays.contains(name)) continue;
      const Solution solution =
          solve({drift, diffusion, noise, static_cast<Calculus>(i % 2)}, tensor("start"), TimeGrid({0, 0.5, 1}),
                control, {.solver = static_cast<Solver>(i / 2), .reversible_tolerance = HUGE_VAL, .step = 0.125});
      EXPECT_LT(relative_error(solution.values, tensor(name)), 1e-10) << name;
      ++compared;
    }
  }
  EXPECT_EQ(compared, 33);
}

// The slope of the error against the step, on one Brownian path for each row, measured from a far finer solve.
double strong_order(const Equation& equation, Index state, Index channels, Solver solver, Solver reference) {
  const Var start = constant({600, state}, 0.5);
  const LevyArea area = std::max(traits_of(solver).needs, traits_of(reference).needs);
  BrownianInterval motion(TimeGrid::uniform(0, 1, 2049), channels, 1, {area});
  const auto end_state = [&](Solver with, double step) {
    return solve(equation, start, TimeGrid({0, 1}), Control::brownian(motion),
                 {.solver = with, .save = Save::kLastPoint, .reversible_tolerance = HUGE_VAL, .step = step})
        .values;
  };
  const Var exact = end_state(reference, 1.0 / 2048);
  const auto error = [&](double step) { return std::sqrt(mean_of(square(end_state(solver, step) - exact))); };
  return std::log2(error(1.0 / 32) / error(1.0 / 128)) / 2;
}

TEST(Solvers, HaveTheirStrongOrders) {
  const auto drift = [](double, const Var& x) { return -0.3 * tanh(x); };
  const auto diagonal = [](double, const Var& x) { return 0.6 * tanh(x) + 0.7; };
  const auto general = [](double, const Var& x) {
    return tanh(take(x, 1, {1, 0, 0, 1}) * pad(filled(x.value(), {2}, 1), 0, 0, 2) +
                pad(filled(x.value(), {1}, 1), 0, 3, 0));
  };
  const auto bent = [](double, const Var& x) { return 0.5 * tanh(3 * x); };
  const auto additive = [](double, const Var& x) { return Var(filled(x.value(), x.shape(), 1)); };
  const Equation ito{drift, diagonal, Noise::kDiagonal, Calculus::kIto};
  EXPECT_NEAR(strong_order(ito, 2, 2, Solver::kEuler, Solver::kSrk), 0.5, 0.15);
  EXPECT_NEAR(strong_order(ito, 2, 2, Solver::kMilstein, Solver::kSrk), 1, 0.15);
  EXPECT_NEAR(strong_order(ito, 2, 2, Solver::kSrk, Solver::kSrk), 1.5, 0.15);
  for (const Solver solver :
       {Solver::kMilstein, Solver::kMidpoint, Solver::kHeun, Solver::kEulerHeun, Solver::kLogOde}) {
    EXPECT_NEAR(strong_order({drift, diagonal, Noise::kScalar}, 1, 1, solver, Solver::kHeun), 1, 0.15)
        << traits_of(solver).name;
  }
  for (const Solver solver :
       {Solver::kMidpoint, Solver::kHeun, Solver::kEulerHeun, Solver::kReversibleHeun, Solver::kLogOde}) {
    EXPECT_NEAR(strong_order({drift, general}, 2, 2, solver, Solver::kHeun), 0.5, 0.15) << traits_of(solver).name;
  }
  for (const Solver solver : {Solver::kSrk, Solver::kShark}) {
    EXPECT_NEAR(strong_order({bent, additive, Noise::kAdditive}, 1, 1, solver, Solver::kShark), 1.5, 0.15)
        << traits_of(solver).name;
  }
}

TEST(Solvers, GeometricBrownianMotionHasTheRightMeanInBothCalculi) {
  const auto half = [](double, const Var& x) { return 0.5 * x; };
  BrownianInterval motion(TimeGrid::uniform(0, 1, 101), 1, 2, {LevyArea::kFoster});
  for (std::size_t i = 0; i < 2 * kSolvers.size(); ++i) {
    const SolverTraits& solver = kSolvers.at(i / 2);
    const bool ito = i % 2 == 1;
    if (!(ito ? solver.ito : solver.stratonovich)) continue;
    const Solution solution =
        solve({half, half, Noise::kScalar, static_cast<Calculus>(i % 2)}, constant({20'000, 1}, 1, DType::kFloat32),
              TimeGrid({0, 1}), Control::brownian(motion),
              {.solver = static_cast<Solver>(i / 2), .save = Save::kLastPoint, .step = 0.01});
    EXPECT_NEAR(mean_of(solution.values), std::exp(ito ? 0.5 : 0.625), 0.03) << solver.name;
  }
}

TEST(Solvers, AnUnsuitableOneIsRefusedWithThoseThatSuit) {
  BrownianInterval motion(TimeGrid({0, 1}), 1, 1);
  const auto run = [&](Noise noise, Calculus calculus, const SolveOptions& options) {
    solve({identity, identity, noise, calculus}, constant({1, 1}, 1), TimeGrid({0, 1}), Control::brownian(motion),
          options);
  };
  EXPECT_TRUE(fails_with("these do: euler, milstein, srk", [&] { run(Noise::kDiagonal, Calculus::kIto, {}); }));
  EXPECT_TRUE(fails_with("these do: midpoint, heun, euler_heun, reversible_heun, log_ode",
                         [&] { run(Noise::kGeneral, Calculus::kStratonovich, {Solver::kMilstein}); }));
  EXPECT_TRUE(fails_with("does not suit", [&] { run(Noise::kScalar, Calculus::kIto, {Solver::kShark}); }));
  EXPECT_TRUE(fails_with("kSpaceTime", [&] { run(Noise::kScalar, Calculus::kIto, {Solver::kSrk}); }));
  EXPECT_TRUE(fails_with("reversible_heun", [&] {
    run(Noise::kScalar, Calculus::kStratonovich, {.gradients = GradientMode::kReversible});
  }));
}

TEST(Steps, AreCountedExactlyAndReachEveryOutputTime) {
  const auto one = [](double, const Var& x) { return Var(filled(x.value(), x.shape(), 1)); };
  const Equation brownian{[](double, const Var& x) { return 0 * x; }, one, Noise::kAdditive};
  BrownianInterval motion(TimeGrid({0, 1, 2, 3}), 1, 1);
  const auto run = [&](const TimeGrid& times, double step, Index paths = 1) {
    return solve(brownian, constant({paths, 1}, 0), times, Control::brownian(motion), {.step = step});
  };
  EXPECT_NEAR(mean_of(square(slice(run(TimeGrid({0, 0.5, 1}), 1, 40'000).values, 1, 1, 2))), 0.5, 0.015);
  EXPECT_EQ(run(TimeGrid({0, 1}), 0.01).steps, 100);
  EXPECT_EQ(run(TimeGrid({0, 1}), 0.01F).steps, 100);
  EXPECT_EQ(run(TimeGrid({0, 2.1}), 0.3).steps, 7);
  EXPECT_EQ(run(TimeGrid({0, 2.1F}), 0.3F).steps, 7);
  EXPECT_EQ(run(TimeGrid({0, 1}), 0.0099).steps, 102);
}

TEST(Steps, AdaptiveOnesStayOnTheSameBrownianPath) {
  const auto nothing = [](double, const Var& x) { return 0 * x; };
  std::vector<double> errors;
  for (const double tolerance : {1e-2, 1e-4}) {
    BrownianInterval motion(TimeGrid({0, 1}), 1, 3);
    const Solution solution = solve({nothing, identity, Noise::kScalar}, constant({8, 1}, 1), TimeGrid({0, 0.3, 1}),
                                    Control::brownian(motion), {.step = 1, .adaptive = {{tolerance, tolerance}}});
    const Var exact = exp(Var(motion.increments(TimeGrid({0, 1}), {0, 8}, cpu_device(), DType::kFloat64)));
    errors.push_back(relative_error(slice(solution.values, 1, 2, 3), exact));
    EXPECT_GT(solution.rejected_steps, 0);
    EXPECT_LT(errors.back(), 20 * tolerance);
  }
  EXPECT_LT(errors[1], errors[0] / 5);
}

TEST(Steps, ANonFiniteStateIsReportedWithItsPathAndStep) {
  const Equation equation{[](double, const Var& x) { return 0 * log(x) - 1; },
                          [](double, const Var& x) { return 0 * x; }, Noise::kScalar, Calculus::kIto};
  BrownianInterval motion(TimeGrid({0, 100}), 1, 1);
  const Var start = Tensor(Array({3, 1}, std::vector{200.0, 70.5, 90.0}), cpu_device());
  EXPECT_TRUE(fails_with("path 11 is not finite after step 71", [&] {
    solve(equation, start, TimeGrid({0, 100}), Control::brownian(motion, 10), {.solver = Solver::kEuler, .step = 1});
  }));
  const Equation blows_up{[](double, const Var& x) { return square(x); }, equation.diffusion, Noise::kScalar};
  EXPECT_TRUE(fails_with("may blow up", [&] {
    solve(blows_up, start, TimeGrid({0, 1}), Control::brownian(motion), {.adaptive = Tolerances()});
  }));
}

TEST(ControlPaths, PassThroughTheirPointsInTheirOwnWays) {
  const Var points = Tensor(Array({1, 3, 1}, std::vector{0.0, 2.0, 0.0}), cpu_device());
  const TimeGrid knots({0, 1, 3});
  const auto nothing = [](double, const Var& x) { return 0 * x; };
  const auto follow = [&](const Control& control, const Field& field, Index state) {
    return numbers(
        solve({nothing, field}, constant({1, state}, 0), TimeGrid({0, 2, 3}), control, {.step = 0.1}).values);
  };
  const auto one = [](double, const Var& x) { return 0 * x + 1; };
  EXPECT_LT(relative_error(follow(Control::linear(points, knots), one, 1), {0, 1, 0}), 1e-12);
  // It leaves the middle knot with slope 2, and arrives with slope -1.
  EXPECT_LT(relative_error(follow(Control::hermite(points, knots), one, 1), {0, 1.75, 0}), 1e-12);
  // The first state is the time, and the second is its integral against the values: 1 * 2 - 3 * 2.
  const auto time_and_area = [](double, const Var& x) {
    return concat({constant({1, 1}, 1), constant({1, 2}, 0), slice(x, 1, 0, 1)}, 1);
  };
  EXPECT_LT(relative_error(follow(Control::rectilinear(points, knots), time_and_area, 2), {0, 0, 3, 2, 3, -4}), 1e-12);
}

}  // namespace
}  // namespace fusde
