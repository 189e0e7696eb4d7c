#include <cmath>
#include <numbers>

#include <fusde/autodiff/ops.hpp>
#include <fusde/gan/model.hpp>
#include <fusde/kernels/devices.hpp>

#include "support/checks.hpp"
#include "support/devices.hpp"

namespace fusde {
namespace {

FUSDE_ON_EVERY_DEVICE(Draws);

constexpr Index kPaths = 40'000;
const double kFiveErrors = 5 * std::sqrt(2.0 / kPaths);

// docs/noise.md, restated in float64.
double documented_normal(Seed seed, std::uint64_t path, Index channel) {
  const PhiloxWords words = philox(seed, channel / 4, path);
  const Index pair = channel % 4 / 2;
  const double radius = std::sqrt(-2 * std::log(((words[2 * pair] >> 1) + 0.5) / 0x1p31));
  const double angle = std::numbers::pi * static_cast<std::int32_t>(words[2 * pair + 1]) / 0x1p31;
  return radius * (channel % 2 == 0 ? std::cos(angle) : std::sin(angle));
}

TEST_P(Draws, FollowsTheDocumentedLayout) {
  constexpr Seed kSeed = 0xFEDCBA9876543210;
  constexpr std::uint64_t kFirst = (std::uint64_t{1} << 32) - 2;
  const TimeGrid times({0, 4, 4.25});
  const std::vector<double> got = numbers(BrownianInterval(times, 6, kSeed).increments(times, {kFirst, 5}, device()));
  for (Index i = 0; i < std::ssize(got); ++i) {
    const Index step = i / 6 % 2;
    EXPECT_NEAR(got[i], (step == 0 ? 2 : 0.5) * documented_normal(split_seed(kSeed, step), kFirst + i / 12, i % 6),
                1e-5)
        << i;
  }
}

TEST_P(Draws, APathIsTheSameInAnyBatch) {
  const Generator generator{
      Networks::random_generator({.state = 20, .width = 70, .channels = 3, .conditions = 2}, 1, device()).detached(),
      {TimeGrid::uniform(0, 1, 6)}};
  const auto sample = [&](std::uint64_t first, Index count) {
    return generator.sample(7, {first, count}, one_hot(std::vector<Index>(count, 1), 2, device())).values;
  };
  const Var all = sample(0, 150);
  for (const auto& [first, count] : {std::pair<Index, Index>{0, 1}, {149, 1}, {3, 7}, {17, 45}, {5, 131}}) {
    EXPECT_EQ(numbers(sample(first, count)), numbers(slice(all, 0, first, first + count))) << first;
  }
}

TEST_P(Draws, KernelsDrawWhatTheIntervalGives) {
  const TimeGrid times({0.1, 0.4, 1.3, 2});
  BrownianInterval motion(TimeGrid({0, 1, 2}), 5, 3);
  const Networks networks = Networks::random_generator({.noise = 5}, 1, device());
  const Var start = random({9, 16}, 1);
  EXPECT_EQ(
      numbers(solve(networks.fields, start, times, Control::brownian(motion, 4)).values),
      numbers(solve(networks.fields, start, times, Control::from_increments(motion.increments(times, {4, 9}, device())))
                  .values));
}

TEST(Normals, HaveTheRightMomentsAndNeighboursAreIndependent) {
  const Var x = standard_normal(1, {0, kPaths}, 2, cpu_device());
  EXPECT_NEAR(mean_of(x), 0, kFiveErrors);
  EXPECT_NEAR(mean_of(square(x)), 1, kFiveErrors);
  EXPECT_NEAR(mean_of(square(square(x))), 3, 7 * kFiveErrors);
  EXPECT_NEAR(mean_of(slice(x, 1, 0, 1) * slice(x, 1, 1, 2)), 0, kFiveErrors);
  EXPECT_NEAR(mean_of(x * standard_normal(2, {0, kPaths}, 2, cpu_device())), 0, kFiveErrors);
  EXPECT_NEAR(mean_of(x * standard_normal(1, {1, kPaths}, 2, cpu_device())), 0, kFiveErrors);
}

TEST(BrownianInterval, OffGridIncrementsAreIndependentAndAddUp) {
  BrownianInterval motion(TimeGrid({0, 1, 3}), 1, 11);
  const auto increments = [&](const TimeGrid& times) {
    return flatten(motion.increments(times, {0, kPaths}, cpu_device()));
  };
  const Var whole = increments(TimeGrid({0, 3}));
  const TimeGrid times({0, 1e-9, 0.3, 0.5, 1.7, 1.7001, 3});
  const Var parts = increments(times);
  const std::vector<double> products = numbers(matmul(parts, parts, {.transpose_a = true}));
  for (Index i = 0; i < times.steps(); ++i) {
    for (Index j = 0; j < times.steps(); ++j) {
      const double scale = kPaths * std::sqrt((times[i + 1] - times[i]) * (times[j + 1] - times[j]));
      EXPECT_NEAR(products[i * times.steps() + j] / scale, i == j ? 1 : 0, kFiveErrors) << i << ' ' << j;
    }
  }
  EXPECT_LT(relative_error(sum(parts, 1), whole), 1e-6);
  EXPECT_LT(relative_error(sum(increments(TimeGrid({0.3, 0.35, 1.2, 1.7})), 1), sum(slice(parts, 1, 2, 4), 1)), 1e-6);
  EXPECT_LT(relative_error(increments(times), parts), 1e-6);
}

TEST(BrownianInterval, ManySmallStepsKeepThePlanShortAndTheNoiseFresh) {
  constexpr Index kSteps = 100'000;
  BrownianInterval motion(TimeGrid({4096, 4106}), 1, 1);
  const TimeGrid times = TimeGrid::uniform(4096, 4106, kSteps + 1);
  EXPECT_LT(motion.plan(times).w.terms.size(), 25 * kSteps);
  const Var steps = 100 * flatten(motion.increments(times, {0, 1}, cpu_device()));
  EXPECT_NEAR(mean_of(square(steps)), 1, kFiveErrors);
  EXPECT_NEAR(mean_of(square(difference(steps, 1))), 2, 2 * kFiveErrors);
  EXPECT_TRUE(fails_with("outside", [&] { motion.plan(TimeGrid({4096, 4107})); }));
  EXPECT_TRUE(fails_with("outside", [&] { motion.plan(TimeGrid({4095, 4097})); }));
}

}  // namespace
}  // namespace fusde
