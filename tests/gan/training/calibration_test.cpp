#include <cmath>

#include <fusde/autodiff/ops.hpp>
#include <fusde/gan/calibrate.hpp>
#include <fusde/kernels/devices.hpp>

#include "support/checks.hpp"

namespace fusde {
namespace {

// The drift is a network, and the diffusion a closed form with one parameter.
TEST(Calibration, RecoversADriftAndAVolatilityFromTwoMoments) {
  const Mlp drift = Mlp::random({{2, 8, 1}}, 1, cpu_device());
  const Var volatility = Var::leaf(Tensor(Array({1}, std::vector{1.0F}), cpu_device()));
  const TimeGrid times = TimeGrid::uniform(0, 1, 9);
  const auto moments = [&](Seed seed, PathRange paths) {
    const auto of_time = [&](double t, const Var& x) {
      return drift(concat({filled(x.value(), x.shape(), t), 0 * x}, 1));
    };
    const auto constant = [&](double /*t*/, const Var& x) { return broadcast(volatility, x.shape()); };
    BrownianInterval motion(times, 1, seed);
    const Var end = solve({of_time, constant, Noise::kAdditive}, filled(volatility.value(), {paths.count, 1}, 0), times,
                          Control::brownian(motion, paths.first), {.solver = Solver::kEuler, .save = Save::kLastPoint})
                        .values;
    return concat({end, square(end - 0.5)}, 1);
  };
  const std::vector<Fit> fits = calibrate({drift.parameters(), volatility}, moments, {{0.5, 0.01}, {0.09, 0.003}},
                                          {.steps = 500, .paths = 512, .rate = 0.03, .check_paths = 50'000});
  EXPECT_NEAR(std::abs(mean_of(volatility)), 0.3, 0.005);
  EXPECT_TRUE(fits[0].within_tolerance && fits[1].within_tolerance);
  EXPECT_NEAR(fits[0].standard_error, 0.3 / std::sqrt(50'000), 1e-4);
}

TEST(Calibration, SaysWhenATargetIsOutOfReachAndLeavesCopiesOfTheModelAlone) {
  Model model = Model::random({{.anchored = true}}, TimeGrid({0, 1, 2}), {}, 1, cpu_device());
  const Model copy = model;
  const std::vector<float> before = copy.sample({0, 4}).values<float>();
  const auto last_square = [](const Var& paths) { return square(flatten(slice(paths, 1, 2, 3))); };
  const CalibrationOptions brief{.steps = 5, .paths = 16, .check_paths = 64};
  EXPECT_FALSE(calibrate(model, last_square, {{-1, 0.5}}, brief).front().within_tolerance);
  EXPECT_NE(model.sample({0, 4}).values<float>(), before);
  EXPECT_EQ(copy.sample({0, 4}).values<float>(), before);
  EXPECT_TRUE(fails_with("shape [16, 2]", [&] { calibrate(model, last_square, {{1, 1}, {2, 1}}, brief); }));
}

}  // namespace
}  // namespace fusde
