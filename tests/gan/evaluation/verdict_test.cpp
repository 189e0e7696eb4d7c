// Right samples must pass, and each kind of fault must fail.
#include <algorithm>
#include <cmath>

#include <fusde/gan/report.hpp>
#include <fusde/gan/trainer.hpp>

#include "made_up_paths.hpp"
#include "support/checks.hpp"

namespace fusde {
namespace {

Index count_verdicts(Verdict verdict, const MadeUpLaw& law, Index real_paths, Index samples, Index runs) {
  Index count = 0;
  for (Index run = 0; run < runs; ++run)
    count += assess(law.draw(2 * run, samples), law.draw(2 * run + 1, real_paths)).verdict == verdict ? 1 : 0;
  return count;
}

bool mentions(const std::vector<std::string>& sentences, const std::string& part) {
  return join(sentences).find(part) != std::string::npos;
}

void expect_invalid(const Assessment& assessment, const std::string& rule, double share) {
  EXPECT_EQ(assessment.verdict, Verdict::kFail);
  EXPECT_EQ(assessment.metric("invalid_samples").detail, rule);
  EXPECT_DOUBLE_EQ(assessment.metric("invalid_samples").value, share);
  EXPECT_TRUE(mentions({assessment.findings.at(0)}, "should be " + rule));
  EXPECT_FALSE(html_report({.assessment = assessment}).empty());
}

Dataset made_up_prices(Seed seed, Index paths) {
  Dataset data = MadeUpLaw{}.draw(seed, paths);
  for (Index i = 0; i < std::ssize(data.values); ++i)
    data.values[i] = i % 16 == 0 ? 7.3 : data.values[i - 1] * std::exp(0.01 * data.values[i]);
  return data;
}

TEST(Verdict, FreshPathsPassNineTimesInTen) {
  for (const int freedom : {0, 4}) {
    EXPECT_GE(count_verdicts(Verdict::kPass, {.freedom = freedom}, 1500, 1500, 10), 9);
    EXPECT_GE(count_verdicts(Verdict::kPass, {.freedom = freedom, .windows = true}, 16'000, 16'000, 2), 2);
  }
}

TEST(Verdict, FreshPathsPassWithManyChannels) {
  EXPECT_EQ(count_verdicts(Verdict::kPass, {.channels = 60, .freedom = 4}, 1500, 1500, 1), 1);
}

TEST(Verdict, ScarceDataNeitherFailsNorPasses) {
  for (const int freedom : {0, 3}) {
    EXPECT_EQ(count_verdicts(Verdict::kTooLittleData, {.channels = 3, .freedom = freedom}, 20, 1000, 5), 5);
    EXPECT_EQ(count_verdicts(Verdict::kTooLittleData, {.channels = 3, .freedom = freedom}, 1000, 20, 5), 5);
    EXPECT_EQ(count_verdicts(Verdict::kTooLittleData, {.freedom = freedom, .windows = true}, 700, 700, 5), 5);
  }
}

TEST(Verdict, IsNotAPassUntilTheTailsCanBeTold) {
  Dataset real = MadeUpLaw{.channels = 4}.draw(1, 1500);
  for (Index path = 50; path < real.paths(); ++path) {
    for (Index point = 0; point < real.points(); ++point) real.at(path, point, 3) = NAN;
  }
  const Assessment assessment = assess(MadeUpLaw{.channels = 4}.draw(2, 1500), real);
  EXPECT_EQ(assessment.verdict, Verdict::kTooLittleData);
  EXPECT_TRUE(mentions(assessment.findings, "large moves of x3."));
}

TEST(Verdict, FailsTailsThatAreTooThinOrTooFatOnEitherSide) {
  const Dataset real = MadeUpLaw{.points = 2}.draw(1, 8000);
  for (const double side : {-1, 1}) {
    for (const bool thin : {true, false}) {
      Dataset fake = MadeUpLaw{.points = 2}.draw(2, 8000);
      for (Index path = 0; path < fake.paths(); ++path) {
        if (side * (fake.at(path, 1, 0) - fake.at(path, 0, 0)) > 1.2)
          fake.at(path, 1, 0) = fake.at(path, 0, 0) + side * (thin ? 1.2 : 2);
      }
      const Assessment assessment = assess(fake, real);
      EXPECT_EQ(assessment.metric(side < 0 ? "lower_tail" : "upper_tail").verdict, Verdict::kFail);
      EXPECT_EQ(assessment.metric(side < 0 ? "upper_tail" : "lower_tail").verdict, Verdict::kPass);
    }
  }
}

TEST(Verdict, FailsHalfTheVolatilityAndSaysSoFirst) {
  const MadeUpLaw law{.channels = 3};
  Dataset fake = law.draw(1, 1500);
  for (std::size_t i = 1; i < fake.values.size(); i += 3) fake.values[i] /= 2;
  const Assessment assessment = assess(fake, law.draw(2, 1500));
  EXPECT_EQ(assessment.verdict, Verdict::kFail);
  EXPECT_EQ(assessment.findings.at(0), "Moves of x1 are 50% too small.");
  EXPECT_LE(assessment.findings.size(), 5);
  const std::string html = html_report({.assessment = assessment});
  EXPECT_LT(html.find("too small"), html.find("<svg"));
  EXPECT_LE(std::ranges::count_if(assessment.charts, &Chart::featured), 5);
  EXPECT_NE(metrics_json({.assessment = assessment}).find("too small"), std::string::npos);
}

TEST(Verdict, FailsALostCorrelationAmongTheLastChannels) {
  const Assessment assessment =
      assess(MadeUpLaw{.channels = 15}.draw(1, 300), MadeUpLaw{.channels = 15, .last_pair_share = 0.5}.draw(2, 300));
  ASSERT_EQ(assessment.findings.size(), 1);
  EXPECT_TRUE(mentions(assessment.findings, "x13 and x14 have a correlation"));
}

TEST(Verdict, FailsOneExplodingSample) {
  Dataset fake = MadeUpLaw{}.draw(1, 1500);
  fake.at(7, 9, 0) = 1e30;
  EXPECT_EQ(assess(fake, MadeUpLaw{}.draw(2, 1500), 40).metric("largest_move").verdict, Verdict::kFail);
}

TEST(Verdict, FailsAFewNoisyCopiesAmongManyTrainingPaths) {
  for (const MadeUpLaw& law : {MadeUpLaw{}, MadeUpLaw{.windows = true}}) {
    const Dataset real = law.draw(1, 50'000);
    const std::vector<Index> train = split_dataset(real).train;
    Dataset fake = MadeUpLaw{}.draw(2, 1000);
    EXPECT_EQ(assess(fake, real).metric("nearest_training_path").verdict, Verdict::kPass);
    for (Index path = 0; path < 1000; path += 10) {
      for (Index point = 0; point < 16; ++point)
        fake.at(path, point, 0) = real.at(train[39 * path % train.size()], point, 0) + 0.02 * fake.at(path, point, 0);
    }
    const Metric copies = assess(fake, real).metric("nearest_training_path");
    EXPECT_EQ(copies.verdict, Verdict::kFail);
    EXPECT_NEAR(copies.value, 0.1, 0.01);
  }
}

TEST(Verdict, FailsAnyInvalidSample) {
  const Dataset real = made_up_prices(1, 1500);
  Dataset fake = made_up_prices(2, 2000);
  EXPECT_EQ(assess(fake, real).verdict, Verdict::kPass);
  for (const double value : {-0.5, 0.0, HUGE_VAL, static_cast<double>(NAN)}) {
    fake.at(3, 9, 0) = value;
    expect_invalid(assess(fake, real, 40), value <= 0 ? "positive" : "finite", 1.0 / 2000);
  }
  Dataset with_gap = real;
  with_gap.at(0, 15, 0) = NAN;
  EXPECT_EQ(assess(fake, with_gap).verdict, Verdict::kPass);
  std::ranges::fill(fake.values, NAN);
  expect_invalid(assess(fake, real, 40), "finite", 1);
  EXPECT_NE(assess(fake, with_gap).verdict, Verdict::kPass);
}

TEST(Verdict, Float32SamplesTieWithConstantsAndGrids) {
  const auto rounded = [](Seed seed) {
    Dataset data = MadeUpLaw{.channels = 2}.draw(seed, 2000);
    for (std::size_t i = 0; i < data.values.size(); ++i)
      data.values[i] = i % 2 == 0 ? (73 + std::round(2 * data.values[i])) / 10 : 7.3;
    return data;
  };
  Dataset fake = rounded(1);
  const Assessment assessment = assess(fake, rounded(2));
  EXPECT_EQ(assessment.verdict, Verdict::kPass) << assessment.summary;
  EXPECT_EQ(std::ranges::count(assessment.metrics, "x1", &Metric::channel), 0);
  fake.at(5, 5, 1) = 7.31;
  expect_invalid(assess(fake, rounded(2)), "always 7.3", 1.0 / 2000);
}

TEST(Verdict, FailsTheWrongLabel) {
  Dataset data = MadeUpLaw{.points = 8}.draw(1, 2000);
  data.label_names = {"calm", "wild"};
  for (Index path = 0; path < data.paths(); ++path) data.labels.push_back(path / 1000);
  for (Index i = 8000; i < 16'000; ++i) data.values[i] = 3 + 3 * data.values[i];
  Model model = train(data, {.steps = 300, .warm_start = 1}, cpu_device());
  // From here on the model is exactly right.
  data.values = model.sample({0, 1000}, {.seed = 1, .label = "calm"}).values<double>();
  for (const double value : model.sample({0, 1000}, {.seed = 2, .label = "wild"}).values<double>())
    data.values.push_back(value);
  const auto judge = [&] { return evaluate(model, data, split_dataset(data), {.learning_paths = 0}); };
  EXPECT_EQ(judge().verdict, Verdict::kPass);
  std::swap(model.labels[0], model.labels[1]);
  const Assessment swapped = judge();
  EXPECT_EQ(swapped.metric("volatility").verdict, Verdict::kPass);
  EXPECT_EQ(swapped.metric("label_level").verdict, Verdict::kFail);
  EXPECT_EQ(swapped.metric("label_volatility").verdict, Verdict::kFail);

  model.label_shares = {1, 0};
  const Assessment one_label = judge();
  EXPECT_EQ(one_label.real_paths, 1000);
  EXPECT_TRUE(mentions(one_label.notes, "left out: calm"));
}

TEST(HeldOut, UsesTheTestPathsAloneAndClaimsOnlyWhatIsKnown) {
  const Dataset data = MadeUpLaw{.points = 4}.draw(1, 100);
  Split split = split_dataset(data);
  Model model = train(data, {.steps = 2}, cpu_device());
  const auto held_out = [&] { return evaluate(model, data, split, {.held_out = true, .learning_paths = 0}); };
  EXPECT_EQ(held_out().real_paths, 10);
  EXPECT_TRUE(mentions(held_out().notes, "never saw"));
  const Assessment fallen_back = evaluate_after_training(model, data, split, {.learning_paths = 0});
  EXPECT_EQ(fallen_back.real_paths, 100);
  EXPECT_TRUE(mentions(fallen_back.notes, "too few test paths"));

  std::swap(split.train[0], split.test[0]);
  EXPECT_TRUE(mentions(held_out().notes, "cannot be told"));
  EXPECT_TRUE(fails_with("no metric", [&] { held_out().metric("nearest_training_path"); }));
  model.fingerprint.clear();
  EXPECT_TRUE(mentions(held_out().notes, "cannot be told"));
  EXPECT_NE(held_out().metric("nearest_training_path").verdict, Verdict::kNone);
  split.test.resize(1);
  EXPECT_TRUE(fails_with("1 test paths", held_out));
}

TEST(HeldOut, MatchesConditionsByName) {
  Dataset data = MadeUpLaw{.points = 4}.draw(1, 100);
  data.condition_names = {"rate", "heat"};
  for (Index i = 0; i < 200; ++i) data.conditions.push_back(data.values[i] + (i % 2 == 0 ? 0 : 50));
  const Model model = train(data, {.steps = 2}, cpu_device());
  const auto json = [&] {
    return metrics_json({.assessment = evaluate(model, data, split_dataset(data), {.learning_paths = 0})});
  };
  const std::string in_order = json();
  data.condition_names = {"heat", "rate"};
  for (Index i = 0; i < 200; i += 2) std::swap(data.conditions[i], data.conditions[i + 1]);
  EXPECT_TRUE(json() == in_order);
  data.conditions[0] = NAN;
  EXPECT_NO_THROW(json());
  data.condition_names[0] = "wind";
  EXPECT_TRUE(fails_with("conditions are rate, heat", json));
}

}  // namespace
}  // namespace fusde
