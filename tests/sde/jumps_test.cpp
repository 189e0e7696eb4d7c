#include <cmath>

#include <fusde/autodiff/ops.hpp>
#include <fusde/gan/evaluate.hpp>
#include <fusde/gan/simulate.hpp>
#include <fusde/gan/trainer.hpp>
#include <fusde/kernels/devices.hpp>
#include <fusde/sde/jumps.hpp>

#include "support/checks.hpp"
#include "support/devices.hpp"

namespace fusde {
namespace {

FUSDE_ON_EVERY_DEVICE(Jumps);

// E cos(X) is the real part of Merton's characteristic function at 1.
double expected_cosine(const std::vector<double>& law, double length) {
  const double count = std::exp(law[kLogJumpRate]) * length;
  const double damping = std::exp(-0.5 * std::exp(2 * law[kLogJumpSpread]));
  return std::exp(-0.5 * length + count * (damping * std::cos(law[kJumpMean]) - 1)) *
         std::cos(count * damping * std::sin(law[kJumpMean]));
}

// A straight-through estimate, which moves each path along its own slope by one mean jump, would miss by far more.
TEST_P(Jumps, TheGradientOfAnExpectationIsUnbiasedInTheRateToo) {
  const Index paths = GetParam() == "emulated" ? 50'000 : 400'000;
  const TimeGrid times({0, 0.5});
  for (const std::vector<double>& law : {std::vector{-1.0, 0.0, 0.7}, {1.0, -0.6, -0.5}}) {
    const Var laws = Var::leaf(tensor({1, kJumpParameters}, law).value());
    const Tensor brownian = BrownianInterval(times, 4, 1).increments(times, {0, paths}, device());
    const Var increments = with_jumps(brownian, times, laws);
    EXPECT_EQ(numbers(slice(increments, 2, 1, 2)), numbers(slice(brownian, 2, 1, 2)));
    const Var jumpy = slice(increments, 2, 0, 1);
    std::vector<double> slopes = numbers(jumpy);
    double cosine = 0;
    for (double& x : slopes) {
      cosine += std::cos(x) / static_cast<double>(paths);
      x = -std::sin(x) / static_cast<double>(paths);
    }
    const double error = 3 / std::sqrt(static_cast<double>(paths));
    EXPECT_NEAR(cosine, expected_cosine(law, 0.5), error);
    const std::vector<double> gradient = numbers(vjp({jumpy}, {tensor(jumpy.shape(), slopes)}, {laws}).front());
    for (int i = 0; i < kJumpParameters; ++i) {
      std::vector<double> moved = law;
      moved[i] += 1e-6;
      EXPECT_NEAR(gradient[i], (expected_cosine(moved, 0.5) - expected_cosine(law, 0.5)) / 1e-6, error) << i;
    }
    EXPECT_LT(gradient[kLogJumpRate], -0.08);
  }
}

TEST(JumpModels, LearnMertonsKurtosis) {
  const Dataset data = Dataset::from_array(simulate(Process::kMerton, 0, {0, 8192}, 32));
  const auto kurtosis = [&](Index jumps) {
    const Model model = train(data, {.jumps = jumps, .steps = 1200, .warm_start = 1}, cpu_device());
    return evaluate(model, data, split_dataset(data), {.learning_paths = 0}).metric("increment_kurtosis");
  };
  const Metric with = kurtosis(1);
  EXPECT_NEAR(with.real, 18.8, 1.5);  // from the cumulants
  EXPECT_NEAR(with.value / with.real, 1, 0.2);
  EXPECT_LT(kurtosis(0).value / with.real, 0.8);
}

}  // namespace
}  // namespace fusde
