#include <cmath>

#include <fusde/autodiff/ops.hpp>
#include <fusde/kernels/devices.hpp>
#include <fusde/sde/brownian_interval.hpp>

#include "support/checks.hpp"
#include "support/devices.hpp"

namespace fusde {
namespace {

FUSDE_ON_EVERY_DEVICE(Queries);

constexpr PathRange kSample{0, 60'000};

Var entry(const Var& x, Index index) { return slice(flatten(x), 1, index, index + 1); }

TEST(LevyAreas, HaveTheirVariancesAndAreUncorrelated) {
  for (const LevyArea kind : {LevyArea::kDavie, LevyArea::kFoster}) {
    BrownianInterval motion(TimeGrid({0, 2, 4, 6}), 2, 1, {kind});
    // A root, a large part of one, a small part that goes through the cache, and parts of three.
    for (const auto& [from, to] : {std::pair{0.0, 2.0}, {2.3, 3.1}, {0.71, 0.72}, {1.5, 4.25}}) {
      const Increments got = motion.query(from, to, kSample, cpu_device());
      const double h = to - from;
      const Vars standard{std::pow(h, -0.5) * entry(got.w, 0), std::sqrt(12 / h) * entry(got.h, 0),
                          std::sqrt(12 / h) * entry(got.h, 1), (2 / h) * entry(got.area, 1)};
      for (std::size_t i = 0; i < standard.size(); ++i) {
        for (std::size_t j = 0; j <= i; ++j)
          EXPECT_NEAR(mean_of(standard[i] * standard[j]), i == j ? 1 : 0, 0.035) << from << ' ' << i << ' ' << j;
      }
      EXPECT_EQ(numbers(entry(got.area, 1)), numbers(-entry(got.area, 2)));
      // The sign of A's dependence on H and W.
      EXPECT_NEAR(mean_of(standard[3] * standard[2] * standard[0]), -std::sqrt(1.0 / 3), 0.04);
    }
  }
}

TEST_P(Queries, PartsMergeToTheirParentAndAgreeWithPlans) {
  BrownianInterval motion(TimeGrid({0, 1, 2}), 3, 5, {.levy_area = LevyArea::kFoster, .cache_size = 3});
  const auto query = [&](double from, double to) { return motion.query(from, to, {7, 20}, device()); };
  for (const auto& [from, middle, to] :
       {std::array{0.0, 0.5, 1.0}, {0.2, 0.21, 0.25}, {0.22, 0.9, 1.7}, {0.205, 0.206, 0.3}}) {
    const Increments whole = query(from, to);
    const Increments left = query(from, middle);
    const Increments right = query(middle, to);
    const double l = (middle - from) / (to - from);
    EXPECT_LT(relative_error(left.w + right.w, whole.w), 1e-5);
    EXPECT_LT(
        relative_error(combine(l, left.h, 1 - l, right.h) + combine((1 - l) / 2, left.w, -l / 2, right.w), whole.h),
        1e-5);
    const Increments planned = motion.plan(TimeGrid({from, middle, to})).draw({7, 20}, device());
    EXPECT_LT(relative_error(planned.w, concat({left.w, right.w}, 1)), 1e-5);
    EXPECT_LT(relative_error(planned.h, concat({left.h, right.h}, 1)), 1e-5);
    EXPECT_LT(relative_error(planned.area, concat({left.area, right.area}, 1)), 1e-5);
  }
}

TEST(BrownianInterval, ChannelsCanBeCorrelated) {
  BrownianInterval motion(TimeGrid({0, 1}), 2, 1, {LevyArea::kDavie, {1, -0.6, -0.6, 1}});
  const Increments got = motion.query(0, 1, kSample, cpu_device());
  EXPECT_NEAR(mean_of(entry(got.w, 0) * entry(got.w, 1)), -0.6, 0.02);
  EXPECT_NEAR(mean_of(square(entry(got.w, 1))), 1, 0.02);
  EXPECT_NEAR(12 * mean_of(entry(got.h, 0) * entry(got.h, 1)), -0.6, 0.02);
  const Increments independent =
      BrownianInterval(TimeGrid({0, 1}), 2, 1, {LevyArea::kDavie}).query(0, 1, kSample, cpu_device());
  EXPECT_LT(relative_error(got.area, 0.8 * independent.area), 1e-6);
  EXPECT_TRUE(fails_with("semidefinite", [] {
    BrownianInterval(TimeGrid({0, 1}), 2, 1, {.correlation = {1, 2, 2, 1}});
  }));
}

TEST(BrownianInterval, TheDyadicModeDoesNotDependOnTheOrderOfQueries) {
  const auto last_of = [](double tolerance, const std::vector<double>& starts) {
    BrownianInterval motion(TimeGrid({0, 1}), 2, 1, {.levy_area = LevyArea::kSpaceTime, .tolerance = tolerance});
    Increments got;
    for (const double from : starts) got = motion.query(from, from + 0.037, {0, 4}, cpu_device());
    return concat({got.w, got.h}, 1);
  };
  EXPECT_EQ(numbers(last_of(1e-6, {0.3})), numbers(last_of(1e-6, {0.9, 0.31, 0.28, 0.3})));
  EXPECT_NE(numbers(last_of(0, {0.3})), numbers(last_of(0, {0.9, 0.31, 0.28, 0.3})));
}

TEST(BrownianInterval, OddQueriesAreAnsweredOrRefusedAtOnce) {
  for (const double tolerance : {0.0, 1e-300}) {
    BrownianInterval motion(TimeGrid({0, 1}), 1, 1, {.levy_area = LevyArea::kFoster, .tolerance = tolerance});
    const auto query = [&](double from, double to) { return motion.query(from, to, {0, 4000}, cpu_device()); };
    EXPECT_EQ(mean_of(square(query(0.4, 0.4).w) + square(query(1, 1).h)), 0);
    EXPECT_EQ(numbers(query(-1e-17, std::nextafter(1.0, 2.0)).w), numbers(query(0, 1).w));
    EXPECT_TRUE(query(0, 1e-300).w.value().to_array().all_finite());
    if (tolerance == 0) {
      EXPECT_NEAR(mean_of(square(1e7 * query(0.3, 0.3 + 1e-15).w)), 0.1, 0.01);
    }
    EXPECT_TRUE(fails_with("reversed", [&] { query(0.5, 0.4); }));
    EXPECT_TRUE(fails_with("outside", [&] { query(0.5, 1.001); }));
    EXPECT_TRUE(fails_with("outside", [&] { query(NAN, 1); }));
  }
}

TEST(BrownianInterval, ACopyOrARestoredTreeRepeatsWhatWasAsked) {
  const auto fresh = [] { return BrownianInterval(TimeGrid({0, 1, 2}), 2, 1, {LevyArea::kSpaceTime}); };
  const auto ask = [](BrownianInterval& motion, double from) {
    return numbers(motion.query(from, from + 0.03, {0, 3}, cpu_device()).h);
  };
  auto original = std::make_unique<BrownianInterval>(fresh());
  std::vector<std::pair<double, std::vector<double>>> answers;
  for (const double from : {1.7, 0.31, 0.99, 0.3}) answers.emplace_back(from, ask(*original, from));
  std::vector<BrownianInterval> copies{*original, fresh(), fresh()};
  ask(copies[1], 0.32);
  copies[1] = *original;
  copies[2].restore(original->splits());
  original.reset();
  for (BrownianInterval& copy : copies) {
    for (auto answer = answers.rbegin(); answer != answers.rend(); ++answer)
      EXPECT_EQ(ask(copy, answer->first), answer->second);
  }
  EXPECT_TRUE(fails_with("has not been split", [&] { copies[2].restore({}); }));
  EXPECT_TRUE(fails_with("outside", [&] { fresh().restore(std::vector{2.5}); }));
  EXPECT_TRUE(fails_with("already split", [&] { fresh().restore(std::vector{0.5, 0.5}); }));
}

TEST(BrownianInterval, TheCacheKeepsDeviceMemoryConstant) {
  const DevicePtr device = cpu_device(1);
  BrownianInterval motion(TimeGrid({0, 1}), 4, 1, {.cache_size = 20});
  Var total = motion.query(0, 0, {0, 64}, device).w;
  for (int i = 0; i < 5000; ++i) total = total + motion.query(i / 5000.0, (i + 1) / 5000.0, {0, 64}, device).w;
  EXPECT_LT(relative_error(total, motion.query(0, 1, {0, 64}, device).w), 1e-5);
  EXPECT_LT(device->pool().usage().peak_bytes, 30 * 1024);
}

}  // namespace
}  // namespace fusde
