#include <cmath>

#include <fusde/gan/evaluate.hpp>
#include <fusde/gan/records.hpp>
#include <fusde/gan/trainer.hpp>
#include <fusde/kernels/devices.hpp>

#include "support/checks.hpp"

namespace fusde {
namespace {

std::vector<double> normals(Seed seed, Index count) {
  return standard_normal(seed, {0, count}, 1, cpu_device()).values<double>();
}

// The mean and the standard deviation of one-channel samples at one point.
std::pair<double, double> moments_at(const Array& samples, Index point) {
  const std::vector<double> values = samples.values<double>();
  const auto count = static_cast<double>(samples.shape()[0]);
  double sum = 0;
  double squares = 0;
  for (Index i = point; i < std::ssize(values); i += samples.shape()[1]) {
    sum += values[i];
    squares += values[i] * values[i];
  }
  return {sum / count, std::sqrt(squares / count - sum * sum / count / count)};
}

LoadedData forecast_windows(std::vector<double> series, Index context, Index window) {
  return cut_records({.channels = {"x"}, .records = {{.values = std::move(series)}}},
                     {.window = window, .context = context});
}

TEST(Forecasts, AHistoryIsSummarisedOverDoublingSpans) {
  const Conditioning conditioning{{"rate"}, 4};
  std::vector<double> features(conditioning.feature_count(1));
  conditioning.measure(std::vector<Channel>(1), std::array{0.5}, std::array<double, 5>{99, 1, NAN, 7, 3}, features);
  EXPECT_LT(relative_error(features, {0.5, 3, -4, 2, -4, 2, 2, std::pow((16 + 36) / 3.0, 0.25)}), 1e-15);
}

TEST(Forecasts, LearnOusConditionalLawAndItsBandsCover) {
  constexpr double kKept = 0.9;
  std::vector<double> series = normals(1, 200'000);
  for (std::size_t i = 1; i < series.size(); ++i) series[i] += kKept * series[i - 1];
  const LoadedData loaded = forecast_windows(series, 3, 8);
  const Model model = train(loaded.data, {}, cpu_device());
  EXPECT_EQ(model.times, (std::vector<double>{1, 2, 3, 4, 5, 6, 7, 8}));
  // Root mean squares, in units of the exact spread, as docs/results.md has them.
  std::array<double, 2> squares{};
  for (const double now : {-3.0, 0.0, 2.0}) {
    const Array futures = model.sample({0, 40'000}, {.history = {now + 1, now - 0.5, now}});
    for (const Index ahead : {1, 4, 8}) {
      const auto [mean, spread] = moments_at(futures, ahead - 1);
      const double exact = std::sqrt((1 - std::pow(kKept, 2 * ahead)) / (1 - kKept * kKept));
      squares[0] += std::pow((mean - now * std::pow(kKept, ahead)) / exact, 2) / 9;
      squares[1] += std::pow(spread / exact - 1, 2) / 9;
    }
  }
  EXPECT_LT(std::sqrt(squares[0]), 0.05);
  EXPECT_LT(std::sqrt(squares[1]), 0.05);
  const Assessment assessment = evaluate(model, loaded.data, loaded.split, {.held_out = true, .learning_paths = 0});
  EXPECT_NEAR(assessment.metric("forecast_coverage_90").value, 0.9, 0.03);

  Model narrow = model;
  narrow.channels[0].scale *= 0.7;
  EXPECT_EQ(evaluate(narrow, loaded.data, loaded.split, {.learning_paths = 0}).metric("forecast_coverage_90").verdict,
            Verdict::kFail);
  EXPECT_TRUE(fails_with("3 or more points", [&] { model.sample({0, 1}, {.history = {1, 2}}); }));
  EXPECT_TRUE(fails_with("only gaps", [&] { model.sample({0, 1}, {.history = {1, NAN, NAN, NAN}}); }));
}

TEST(Forecasts, LearnThatTodaysVolatilityCounts) {
  std::vector<double> prices = normals(2, 60'000);
  double level = 0;
  for (std::size_t i = 0; i < prices.size(); ++i)
    prices[i] = 100 * std::exp(level += prices[i] * (i / 500 % 2 == 0 ? 0.005 : 0.02));
  const Model model = train(forecast_windows(prices, 17, 6).data, {.steps = 600, .warm_start = 1}, cpu_device());
  for (const double volatility : {0.005, 0.02}) {
    std::vector<double> history(prices.begin() + (volatility < 0.01 ? 100 : 600),
                                prices.begin() + (volatility < 0.01 ? 120 : 620));
    const auto [mean, spread] = moments_at(model.sample({0, 4000}, {.history = history}), 0);
    EXPECT_NEAR(mean / history.back(), 1, 0.003);
    EXPECT_NEAR(spread / history.back() / volatility, 1, 0.25) << volatility;
  }
}

TEST(Forecasts, LearnARealValuedCondition) {
  const std::vector<double> noise = normals(3, 20'000);
  Records records{.channels = {"slope", "x"}, .are_paths = true};
  for (Index path = 0; path < 4000; ++path) {
    std::vector<double>& values = records.records.emplace_back().values;
    const double slope = 2 * uniform_draw(4, path);
    double x = 0;
    for (Index point = 0; point < 5; x += slope + noise[path * 5 + point++])
      values.insert(values.end(), {point == 1 ? slope : NAN, x});
  }
  const Model model = train(cut_records(records, {.conditions = {"slope"}}).data, {}, cpu_device());
  for (const double slope : {0.25, 1.5}) {
    const auto [mean, spread] = moments_at(model.sample({0, 8000}, {.conditions = {slope}}), 4);
    EXPECT_NEAR(mean, 4 * slope, 0.2);
    EXPECT_NEAR(spread, 2, 0.15);
  }
  EXPECT_NEAR(moments_at(model.sample({0, 8000}), 4).first, 4, 0.2);
  EXPECT_TRUE(fails_with("takes 1 conditions (slope)", [&] { model.sample({0, 1}, {.conditions = {1, 1}}); }));
}

}  // namespace
}  // namespace fusde
