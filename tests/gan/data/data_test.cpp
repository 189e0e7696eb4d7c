#include <algorithm>
#include <cmath>
#include <numeric>
#include <set>

#include <fusde/autodiff/ops.hpp>
#include <fusde/gan/batches.hpp>
#include <fusde/gan/losses.hpp>
#include <fusde/gan/series.hpp>
#include <fusde/gan/simulate.hpp>
#include <fusde/kernels/devices.hpp>

#include "support/checks.hpp"
#include "support/devices.hpp"

namespace fusde {
namespace {

FUSDE_ON_EVERY_DEVICE(Gaps);

using Numbers = std::vector<double>;
constexpr double kGap = std::numeric_limits<double>::quiet_NaN();

Numbers gaps_as(double marker, Numbers values) {
  std::ranges::replace_if(
      values, [](double value) { return std::isnan(value); }, marker);
  return values;
}

TEST(Windows, StartWithEachSeriesAndCountWhatTheyLeave) {
  const std::vector<Series> series{{{1, 2, 3, kGap, kGap, 6, 7}, 0}, {{10, kGap, 30, 40}, 1}, {{5}, 0}};
  const Windows windows = cut_windows(series, {"x"}, {"a", "b"}, 3, 3);
  EXPECT_EQ(gaps_as(-1, windows.data.thinned(2).values), (Numbers{1, 2, 3, 10, -1, 30}));
  EXPECT_EQ(windows.data.last_values, (Numbers{5, 40}));
  EXPECT_EQ(windows.data.labels, (std::vector<Index>{0, 1}));
  EXPECT_EQ(windows.dropped, 1);
  EXPECT_EQ(windows.leftover_rows, 3);
  EXPECT_TRUE(fails_with("longer than the longest", [&] { cut_windows(series, {"x"}, {}, 8, 1); }));
}

TEST(Windows, AreViewsOfTheirSeries) {
  const std::vector<Series> series{{{1, 2, 3, 4}}, {{9}}, {{5, 6, 7}}};
  const Dataset data = cut_windows(series, {"x"}, {}, 3, 1).data;
  EXPECT_EQ(data.values, (Numbers{1, 2, 3, 4, 5, 6, 7}));
  EXPECT_EQ(data.offsets, (std::vector<Index>{0, 1, 4}));
}

TEST(Panels, MergeTimesThatDifferByRounding) {
  const std::vector<Series> series{{{1, 2, 3}, -1, {0, 0.2, 0.7}}, {{4, 5, 6}, -1, {0.1, 0.3, 0.8}}};
  EXPECT_EQ(make_panel(series, {"x"}, {}).data.values, (Numbers{1, 2, 3, 4, 5, 6}));
  EXPECT_EQ(make_panel(series, {"x"}, {}, true).data.points(), 5);
}

TEST(Splits, GiveARareLabelToTraining) {
  Dataset data = Dataset::from_array(Array({100, 2}, counting_times(200)));
  data.label_names = {"usual", "rare"};
  data.labels.resize(100);
  data.labels[8] = 1;
  const Split split = split_dataset(data);
  EXPECT_EQ(std::ranges::count(split.train, 8), 1);
  EXPECT_EQ(split.validation.size(), 9);
  EXPECT_EQ(split.test.size(), 10);
}

TEST(Panels, KeepEachSeriesOwnTimes) {
  const std::vector<Series> series{{{1, 2}, -1, {100, 103}}, {{3, 4, 5}, -1, {7, 8, 17}}};
  const Dataset data = make_panel(series, {"x"}, {}).data;
  EXPECT_EQ(data.times, (Numbers{0, 1, 3, 10}));
  EXPECT_EQ(gaps_as(-1, data.values), (Numbers{1, -1, 2, -1, 3, 4, -1, 5}));
}

TEST(Splits, ShareNoRowWhateverTheStride) {
  for (const Index stride : {1, 7, 20, 33}) {
    const std::vector<Series> series(2, {counting_times(3000)});
    const Dataset data = cut_windows(series, {"row"}, {}, 20, stride).data;
    const Split split = split_dataset(data);
    std::multiset<double> owners;
    for (const std::vector<Index>* part : {&split.train, &split.validation, &split.test}) {
      EXPECT_GT(std::ssize(*part), data.paths() / (part == &split.train ? 2 : 40)) << stride;
      const Numbers values = data.subset(*part).values;
      for (const double row : std::set(values.begin(), values.end())) owners.insert(row);
    }
    for (const double row : owners) ASSERT_EQ(owners.count(row), 1) << stride;
  }
}

TEST(Splits, AtATimeLeaveOutPathsThatStraddleIt) {
  const Numbers begins = counting_times(12);
  Numbers ends = begins;
  for (double& end : ends) ++end;
  const Split split = split_at(begins, ends, 4);
  EXPECT_EQ(split.train, (std::vector<Index>{0, 1, 2}));
  EXPECT_EQ(split.validation, (std::vector<Index>{4, 5, 6}));
  EXPECT_EQ(split.test, (std::vector<Index>{8, 9, 10, 11}));
}

TEST_P(Gaps, GeneratedPathsGetTheRealOnesPattern) {
  const Dataset data{{"a", "b"}, {0, 1, 3, 4, 5}, {kGap, kGap, 1, kGap, kGap, kGap, 4, kGap, kGap, kGap}};
  const Batch batch = BatchSource(data, device()).select({0});
  EXPECT_LT(relative_error(numbers(batch.real), {1, 0, 1, 0, 3, 0, 4, 0, 4, 0}), 1e-7);
  EXPECT_LT(relative_error(numbers(batch.pattern(tensor({1, 5, 2}, {9, 9, 0, 9, 9, 9, 6, 9, 9, 9}))),
                           {0, 0, 0, 0, 4, 0, 6, 0, 6, 0}),
            1e-7);
  EXPECT_EQ(batch.pattern.lengths(), std::vector<Index>{4});
}

TEST_P(Gaps, AnAnchoredChannelCountsFromItsFirstObservation) {
  const Dataset data{{"a"}, {0, 1, 2, 3}, {kGap, kGap, 5, 7}};
  const Batch batch =
      BatchSource(EncodedPaths({.channels = {{.anchored = true}}}, data, std::array<Index, 1>{0}, 0), device())
          .select({0});
  EXPECT_EQ(numbers(batch.real), (Numbers{0, 0, 0, 2}));
  EXPECT_EQ(numbers(batch.pattern(tensor({1, 4, 1}, {0, 1, 3, 6}))), (Numbers{0, 0, 0, 3}));
}

TEST_P(Gaps, PaddingChangesNeitherScoreNorGradient) {
  const Networks networks = Networks::random_critic({.channels = 2}, 1, device());
  const Var paths = random({3, 4, 2}, 1);
  const auto results = [&](const Var& points, const std::vector<Index>& lengths) {
    const Critic critic{networks, {TimeGrid(counting_times(points.shape()[1]))}};
    const Var slope = critic_slope(critic, points, {}, lengths);
    const Var scores = critic(points, {}, lengths).values;
    return Vars{scores, pad(slope, 1, 0, 7 - points.shape()[1]),
                concat(grad(sum(scores) + gradient_penalty(slope, Penalty::kTwoSided), networks.parameters()), 0)};
  };
  const Vars plain = results(paths, {});
  const Vars padded = results(concat({paths, 5 * random({3, 3, 2}, 2)}, 1), {4, 4, 4});
  for (std::size_t i = 0; i < plain.size(); ++i) EXPECT_LT(relative_error(padded[i], plain[i]), 1e-5) << i;
}

TEST(Simulate, OuHasItsExactMomentsAtAnyResolution) {
  for (const Index points : {64, 10}) {
    const Var paths = flatten(Tensor(simulate(Process::kOu, 1, {0, 20'000}, points), cpu_device()));
    const Var centre = mean(paths, 0);
    const Numbers means = numbers(centre);
    const Numbers variances = numbers(mean(square(paths - centre), 0));
    for (Index point = 0; point < points; ++point) {
      const double t = 63.0 * static_cast<double>(point) / static_cast<double>(points - 1);
      const double decay = std::exp(-0.1 * t);
      EXPECT_NEAR(means[point], 0.2 * t - 2 + 2 * decay, 0.03);
      EXPECT_NEAR(variances[point], decay * decay / 3 + 0.8 * (1 - decay * decay), 0.035);
    }
  }
}

}  // namespace
}  // namespace fusde
