#include <cmath>
#include <utility>

#include <fusde/gan/evaluate.hpp>
#include <fusde/gan/series.hpp>
#include <fusde/gan/simulate.hpp>
#include <fusde/kernels/devices.hpp>

#include "made_up_paths.hpp"
#include "support/checks.hpp"

namespace fusde {
namespace {

Dataset simulated(Process process, Seed seed, Index paths = 4096, Index points = 64) {
  return Dataset::from_array(simulate(process, seed, {0, paths}, points));
}

void expect_caught_only_by(const Assessment& assessment, const std::string& metric) {
  EXPECT_EQ(assessment.metric("ks").verdict, Verdict::kPass);
  EXPECT_EQ(assessment.metric("volatility").verdict, Verdict::kPass);
  EXPECT_EQ(assessment.metric(metric).verdict, Verdict::kFail);
  EXPECT_EQ(assessment.verdict, Verdict::kFail);
}

TEST(Evaluation, PassesFreshPathsOfTheSameProcess) {
  for (std::size_t i = 0; i < kProcessNames.size(); ++i) {
    const auto process = static_cast<Process>(i);
    const Assessment assessment = assess(simulated(process, 1), simulated(process, 2));
    EXPECT_EQ(assessment.verdict, Verdict::kPass) << kProcessNames.at(i) << ": " << assessment.summary;
  }
}

TEST(Evaluation, FailsAnAr1InPlaceOfTheOscillator) {
  const Dataset real = simulated(Process::kOscillator, 1);
  double squares = 0;
  double products = 0;
  for (Index path = 0; path < real.paths(); ++path) {
    for (Index point = 1; point < real.points(); ++point) {
      squares += std::pow(real.at(path, point, 0), 2);
      products += real.at(path, point, 0) * real.at(path, point - 1, 0);
    }
  }
  const double deviation = std::sqrt(squares / static_cast<double>(real.paths() * 63));
  const double memory = products / squares;
  Dataset fake = real;
  fake.values = numbers(standard_normal(3, {0, real.paths()}, 64, cpu_device()));
  for (std::size_t i = 0; i < fake.values.size(); ++i) {
    fake.values[i] = i % 64 == 0
                         ? deviation * fake.values[i]
                         : memory * fake.values[i - 1] + deviation * std::sqrt(1 - memory * memory) * fake.values[i];
  }
  expect_caught_only_by(assess(fake, real), "increment_autocorrelation_1");
}

TEST(Evaluation, FailsHestonWithShuffledReturns) {
  Dataset fake = simulated(Process::kHeston, 1);
  for (Index path = 0; path < fake.paths(); ++path) {
    std::vector<double> returns;
    for (Index point = 1; point < 64; ++point) returns.push_back(fake.at(path, point, 0) - fake.at(path, point - 1, 0));
    for (std::size_t i = 1; i < returns.size(); ++i) std::swap(returns[i], returns[split_seed(path, i) % (i + 1)]);
    for (Index point = 1; point < 64; ++point)
      fake.at(path, point, 0) = fake.at(path, point - 1, 0) + returns[point - 1];
  }
  expect_caught_only_by(assess(fake, simulated(Process::kHeston, 2)), "leverage");
}

TEST(Evaluation, FailsCopiesOfTheTrainingPaths) {
  const Dataset real = simulated(Process::kOu, 1);
  expect_caught_only_by(assess(real.subset(split_dataset(real).train), real), "nearest_training_path");
}

TEST(Evaluation, OverlappingWindowsDoNotCountAsMoreData) {
  const auto windows = [](Seed seed, Index rows) {
    const Series series{numbers(standard_normal(seed, {0, 1}, rows, cpu_device()))};
    return cut_windows({&series, 1}, {"x0"}, {}, 32, 1).data;
  };
  const Dataset samples = windows(1, 30'000);
  EXPECT_EQ(assess(samples, windows(2, 600)).verdict, Verdict::kTooLittleData);
  const Metric volatility = assess(samples, windows(2, 4000)).metric("volatility");
  // Three standard errors of 4,000 rows; the windows hold 32 times as many values.
  EXPECT_NEAR((volatility.high - volatility.real) / volatility.real, 3 * std::sqrt(0.75 / 4000), 0.02);
}

TEST(Evaluation, FailsSmoothPathsInPlaceOfTicks) {
  Dataset ticks = simulated(Process::kOu, 1, 500);
  for (double& value : ticks.values) value = std::round(value);
  EXPECT_EQ(assess(simulated(Process::kOu, 2, 500), ticks).metric("zero_moves").verdict, Verdict::kFail);
}

TEST(Evaluation, ThePapersMetricsTellGoodSamplesFromBad) {
  const Dataset real = simulated(Process::kOu, 1, 2000, 12);
  Dataset fake = simulated(Process::kOu, 2, 2000, 12);
  const Assessment good = assess(fake, real, 512);
  for (std::size_t i = 0; i < fake.values.size(); ++i) fake.values[i] -= 0.4 * static_cast<double>(i % 12);
  const Assessment bad = assess(fake, real, 512);
  for (const char* name : {"classification", "prediction"}) {
    EXPECT_EQ(good.metric(name).verdict, Verdict::kPass) << name;
    EXPECT_EQ(bad.metric(name).verdict, Verdict::kFail) << name;
  }
  EXPECT_GT(bad.metric("squared_mmd").value, 100 * std::abs(good.metric("squared_mmd").value));
}

}  // namespace
}  // namespace fusde
