// The fused kernels against their twin in float64, over sizes that are awkward for them.
#include <cmath>

#include <hwy/targets.h>

#include <fusde/autodiff/ops.hpp>
#include <fusde/core/error.hpp>
#include <fusde/kernels/devices.hpp>
#include <fusde/sde/neural_scan.hpp>
#include <fusde/sde/signature.hpp>
#include <fusde/sde/solve.hpp>

#include "emulated_device.hpp"
#include "support/checks.hpp"
#include "support/devices.hpp"

namespace fusde {
namespace {

FUSDE_ON_EVERY_DEVICE(Fused);

struct Case {
  Index batch;
  Index state;
  Index channels;
  Index conditions;
  std::vector<Index> drift_widths;
  std::vector<Index> diffusion_widths;
  Solver solver;
  Activation activation;
  bool brownian = false;
  Save save = Save::kEveryPoint;
  Index memory_budget = SolveOptions().memory_budget;
};

Case random_case(Seed seed) {
  std::uint64_t draws = 0;
  const auto pick = [&](Index low, Index high) {
    return low + static_cast<Index>(split_seed(seed, draws++) % (high - low + 1));
  };
  const auto widths = [&] {
    std::vector<Index> result(pick(0, 3));
    for (Index& width : result) width = pick(1, 50);
    return result;
  };
  return {pick(1, 50),
          pick(1, 40),
          pick(1, 6),
          pick(0, 1) * pick(1, 20),
          widths(),
          widths(),
          static_cast<Solver>(seed % 5),
          static_cast<Activation>(pick(0, 2)),
          seed % 3 == 0,
          seed % 4 == 0 ? Save::kLastPoint : Save::kEveryPoint};
}

// A fused readout's outputs, then the solve's, its gradients, and the gradients of a function of those.
Vars everything(const Case& c, const DevicePtr& device, DType dtype, bool through_parameters = false) {
  const TimeGrid times({0.25, 0.5, 0.625, 1, 1.125, 1.5, 1.75});
  const auto normal = [&](Seed seed, const Shape& shape) {
    return 0.5 * Var(standard_normal(seed, {0, 1}, shape.count(), device, dtype).view(shape));
  };
  const auto network = [&](Seed seed, std::vector<Index> sizes, Index outputs, bool final_tanh) {
    sizes.insert(sizes.begin(), 1 + c.state + c.conditions);
    sizes.push_back(outputs);
    return Mlp::random({sizes, c.activation, final_tanh}, seed, device, dtype);
  };
  const NeuralFields fields{network(1, c.drift_widths, c.state, c.state % 3 != 0),
                            network(2, c.diffusion_widths, c.state * c.channels, true)};
  Vars inputs{fields.drift.parameters(), fields.diffusion.parameters(),
              Var::leaf(normal(3, {c.batch, c.state}).value())};
  if (!c.brownian) inputs.push_back(Var::leaf(normal(4, {c.batch, times.steps(), c.channels}).value()));
  BrownianInterval motion(TimeGrid({0, 1, 2}), c.channels, 5);
  const Control control = c.brownian ? Control::brownian(motion, Seed{1} << 40) : Control::from_increments(inputs[3]);
  SolveOptions options{c.solver, c.save, c.conditions > 0 ? normal(6, {c.batch, c.conditions}) : Var()};
  options.reversible_tolerance = HUGE_VAL;
  if (dtype == DType::kFloat32) options.memory_budget = c.memory_budget;
  const Calculus calculus = c.solver == Solver::kEuler ? Calculus::kIto : Calculus::kStratonovich;
  const Solution solution =
      solve({fields.drift, fields.diffusion, Noise::kGeneral, calculus}, inputs[2], times, control, options);
  EXPECT_EQ(solution.route, dtype == DType::kFloat32 ? Route::kFused : Route::kUnfused);

  const auto frozen = [](const Mlp& mlp) { return mlp.with_parameters(mlp.parameters().detached()); };
  options.readout = frozen(Mlp::random({{c.state, 1 + c.batch % 20}}, 7, device, dtype));
  Vars results{solve({frozen(fields.drift), frozen(fields.diffusion), Noise::kGeneral, calculus}, inputs[2].detached(),
                     times, c.brownian ? control : Control::from_increments(inputs[3].detached()), options)
                   .values,
               solution.values};
  const Vars first =
      grad(sum(square(solution.values + normal(8, solution.values.shape()))), inputs, Gradient::kDifferentiable);
  Var penalty = sum(square(first[2]));
  if (!c.brownian) penalty = penalty + sum(square(first[3]));
  if (through_parameters) penalty = penalty + sum(square(first[0]));
  const Vars second = grad(penalty, inputs, through_parameters ? Gradient::kDifferentiable : Gradient::kConstant);
  results.insert(results.end(), first.begin(), first.end());
  results.insert(results.end(), second.begin(), second.end());
  if (through_parameters) results.push_back(grad(sum(square(second[2])), {inputs[1]})[0]);
  return results;
}

void expect_twins_agree(const Case& c, const DevicePtr& device, bool through_parameters = false) {
  const Vars got = everything(c, device, DType::kFloat32, through_parameters);
  const Vars expected = everything(c, cpu_device(), DType::kFloat64, through_parameters);
  for (std::size_t i = 0; i < got.size(); ++i)
    EXPECT_LT(relative_error(got[i], expected[i]), i < 2 ? 1e-4 : 3e-4) << "result " << i;
}

TEST_P(Fused, MatchesTheTwinOnRandomSizes) {
  for (Seed seed = 0; seed < 30; ++seed) {
    SCOPED_TRACE(seed);
    expect_twins_agree(random_case(seed), device());
  }
}

TEST_P(Fused, MatchesTheTwinOnExtremeSizes) {
  expect_twins_agree({1, 1, 1, 0, {}, {}, Solver::kReversibleHeun, Activation::kTanh}, device());
  expect_twins_agree({3, 150, 2, 1, {300}, {140, 16}, Solver::kMidpoint, Activation::kSoftplus}, device());
  expect_twins_agree({2, 4, 70, 0, {8}, {8}, Solver::kHeun, Activation::kRelu, true}, device());
  expect_twins_agree({2, 5, 2, 0, std::vector<Index>(16, 6), {3}, Solver::kEuler, Activation::kTanh}, device());
  expect_twins_agree({2100, 2, 1, 0, {3}, {3}, Solver::kEuler, Activation::kLipswish}, device());
}

TEST_P(Fused, DerivativesThroughParametersAndOfThirdOrderAreRight) {
  for (const bool brownian : {false, true}) {
    expect_twins_agree({3, 5, 2, 2, {6}, {7}, Solver::kMidpoint, Activation::kSoftplus, brownian}, device(), true);
  }
}

TEST_P(Fused, ASolveInPlaceInPartsHasTheBitsOfOneWhole) {
  const Var start = 100 * random({3, 5}, 1, DType::kFloat32);
  const Var increments = random({3, 4, 1}, 2, DType::kFloat32);
  const Mlp field = Mlp::random({{6, 7, 5}, Activation::kTanh, true}, 3, device());
  const NeuralSolve solve{{field, field}, Mlp::random({{5, 1}}, 4, device()), Solver::kReversibleHeun};
  const std::vector<double> times{0, 1e-6, 2e-6, 3e-6, 4e-6};
  const auto run = [&](const std::vector<Index>& bounds) {
    const Tensor registers = concat({start, start, 0 * start}, 1).value();
    for (std::size_t i = 1; i < bounds.size(); ++i) {
      const TimeGrid part({times.begin() + bounds[i - 1], times.begin() + bounds[i] + 1});
      solve.run(registers, true, {}, slice(increments, 1, bounds[i - 1], bounds[i]).value(), {}, part, part.steps(),
                false);
    }
    return numbers(registers);
  };
  EXPECT_EQ(run({0, 1, 3, 4}), run({0, 4}));
  EXPECT_NE(run({0, 3}), run({0, 4}));
}

TEST_P(Fused, SignaturesMatchTheTwin) {
  for (int depth = 1; depth <= 6; ++depth) {
    const auto run = [&](DType dtype) {
      const Var paths = Var::leaf(random({19, 7, depth < 5 ? 3 : 2}, depth, dtype).value());
      const Solution result = signature(paths, depth);
      EXPECT_EQ(result.route == Route::kFused, dtype == DType::kFloat32);
      return Vars{result.values, grad(sum(result.values * random(result.values.shape(), 9, dtype)), {paths})[0]};
    };
    const Vars got = run(DType::kFloat32);
    const Vars expected = run(DType::kFloat64);
    for (const int i : {0, 1}) EXPECT_LT(relative_error(got[i], expected[i]), 1e-5) << depth;
  }
}

// The expected values come from iisignature.
TEST_P(Fused, SignaturesMatchAnotherLibrary) {
  const Var path = tensor({1, 4, 2}, {0, 0, 1, 0.5, -0.5, 2, 0.25, -1});
  EXPECT_LT(relative_error(numbers(signature(path, 3).values),
                           {0.25, -1, 0.03125, 1, -1.25, 0.5, 0.00260416667, 0.177083333, -0.104166667, -2.02083333,
                            -0.104166667, 3.04166667, -0.895833333, -0.166666667}),
            1e-6);
}

// Together these put in shared memory all, some and none of the weights, and not even the workspace.
TEST(Emulation, EverySharedMemoryLimitAndWarpOrderGivesTheSameBits) {
  const std::vector<Case> cases{{35, 96, 3, 0, {64, 64}, {64, 64}, Solver::kMidpoint, Activation::kSoftplus, true},
                                {35, 40, 3, 3, {}, {20}, Solver::kReversibleHeun, Activation::kLipswish},
                                {17, 33, 2, 0, {}, {}, Solver::kEuler, Activation::kTanh}};
  for (const Case& c : cases) {
    const Vars expected = everything(c, emulated_cuda_device(), DType::kFloat32);
    for (const Emulation emulation : {Emulation{227, true},
                                      {163, false},
                                      {99, true},
                                      {8, false},
                                      {227, true, {.most_warps = 1}},
                                      {227, false, {.most_warps = 12, .share_weights = false}}}) {
      const Vars got = everything(c, emulated_cuda_device(emulation), DType::kFloat32);
      for (std::size_t i = 0; i < got.size(); ++i)
        EXPECT_EQ(relative_error(got[i], expected[i]), 0) << emulation.shared_kib << ' ' << i;
    }
  }
}

TEST(Cpu, EveryInstructionSetMatchesTheTwin) {
  for (std::int64_t targets = hwy::SupportedTargets(); targets != 0; targets &= targets - 1) {
    SCOPED_TRACE(hwy::TargetName(targets & -targets));
    hwy::SetSupportedTargetsForTest(targets);
    for (Seed seed = 0; seed < 6; ++seed) expect_twins_agree(random_case(seed), cpu_device());
  }
  hwy::SetSupportedTargetsForTest(0);
}

TEST(Cpu, KeepingTheLayersAndComputingThemAgainGiveTheSameBits) {
  for (Seed seed = 0; seed < 30; ++seed) {
    Case c = random_case(seed);
    const Vars kept = everything(c, cpu_device(), DType::kFloat32);
    // Room for the checkpoints of six steps, and none for layers.
    c.memory_budget =
        (c.batch + 15) / 16 * 16 * 4 * 3 * c.state * (c.solver == Solver::kReversibleHeun ? 3 + c.channels : 1) * 6;
    const Vars again = everything(c, cpu_device(), DType::kFloat32);
    for (std::size_t i = 0; i < kept.size(); ++i) EXPECT_EQ(numbers(kept[i]), numbers(again[i])) << seed << ' ' << i;
  }
}

TEST(Cpu, GradientsDoNotDependOnTheThreadCount) {
  const Case c{2100, 7, 2, 3, {9}, {9}, Solver::kMidpoint, Activation::kLipswish};
  const Vars alone = everything(c, cpu_device(1), DType::kFloat32);
  const Vars together = everything(c, cpu_device(5), DType::kFloat32);
  for (std::size_t i = 0; i < alone.size(); ++i) EXPECT_EQ(numbers(alone[i]), numbers(together[i])) << i;
}

}  // namespace
}  // namespace fusde
