// Samples keep the data's rules by construction, so networks that have learnt nothing must keep them too.
#include <map>

#include <fusde/autodiff/ops.hpp>
#include <fusde/gan/records.hpp>
#include <fusde/gan/running_moments.hpp>
#include <fusde/gan/sampler.hpp>
#include <fusde/gan/trainer.hpp>

#include "support/checks.hpp"
#include "support/ruled_table.hpp"

namespace fusde {
namespace {

// Its readouts go far past anything that the data has.
Model wild_model(const Dataset& data) {
  Model model =
      Trainer(data, split_dataset(data), {.state = 8, .width = 8, .statistics_batch = 4}, cpu_device()).model();
  const Tensor& readout = model.generator.networks.readout.parameters().value();
  assign(readout, (5 * Var(readout)).value());
  return model;
}

std::string first_broken(const RuledTable& table, const Array& samples) {
  const Numbers values = samples.values<double>();
  const Index width = samples.shape()[2];
  for (Index row = 0; row < std::ssize(values) / width; ++row) {
    const double* before = &values[(row - (row % samples.shape()[1] > 0 ? 1 : 0)) * width];
    if (std::string rule = table.broken_by(&values[row * width], before); !rule.empty()) return rule;
  }
  return "";
}

TEST(ValidSamples, KeepThePlantedRulesOfRandomTables) {
  for (Seed seed = 0; seed < 12; ++seed) {
    const RuledTable table(seed, 1200 << seed % 3);
    Dataset data = table.windows();
    data.context = seed % 4 == 3 ? 3 : 0;
    const Model model = Model::from_content(wild_model(data).to_content(), cpu_device());
    SampleOptions options{.seed = seed, .draws_start = seed % 4 == 1};
    options.history.assign(data.history_of(5).begin(), data.history_of(5).end());
    for (const Array& samples : {model.sample({0, 300}, options), model.sample({0, 300}, options, DType::kFloat64),
                                 model.sample_on_device({0, 300}, options).value().to_array()}) {
      EXPECT_TRUE(samples.all_finite());
      EXPECT_EQ(first_broken(table, samples), "") << seed;
    }
  }
}

TEST(ValidSamples, Float64HoldsALargeOffset) {
  const Model model =
      wild_model(windows_of({{"x", mapped(autoregression(1, 1200), [](double x) { return 1e9 + x; })}}));
  const Numbers values = model.sample({0, 1}, {}, DType::kFloat64).values<double>();
  EXPECT_NE(values[1], values[0]);
  EXPECT_NEAR(values[1], 1e9, 30);
  EXPECT_EQ(model.cautions({}, DType::kFloat32).size(), 1);
  EXPECT_TRUE(model.cautions({}, DType::kFloat64).empty());
}

TEST(ValidSamples, ATrackedStartSkipsTheRounding) {
  const Model model = wild_model(windows_of(
      {{"price", mapped(autoregression(2, 2400, 1), [](double x) { return std::round(5000 * std::exp(0.02 * x)); })}}));
  const Var start = Var::leaf(Tensor(Array({1}, std::vector<float>{4000}), cpu_device()));
  const Var price = mean(model.sample_on_device({0, 50}, {}, start));
  EXPECT_NEAR(numbers(grad(price, {start}).front())[0], mean_of(price) / 4000, 1e-5);
  for (const double value : numbers(model.sample_on_device({0, 5}, {}, start.detached())))
    EXPECT_EQ(value, std::round(value));
}

// Children are in ward A and adults in ward B. The older stay longer, and weigh more.
Dataset patients() {
  Records records{.channels = {"age", "weight", "pulse"}, .are_paths = true};
  const Numbers noise = autoregression(3, 24'000, 0);
  for (Index path = 0; path < 2000; ++path) {
    const bool child = uniform_draw(1, path) < 0.25;
    const double rank = uniform_draw(2, path);
    Record& record =
        records.records.emplace_back(Record{.label = message(child ? "A," : "B,", path % 3 == 0 ? 'F' : 'M')});
    const double age = std::floor(child ? 2 + 14 * rank : 30 + 50 * rank);
    for (Index point = 0; point < 4 + static_cast<Index>(7 * rank); ++point)
      record.values.insert(record.values.end(),
                           {age, 20 + 50 * rank + 3 * noise[12 * path + 11], noise[12 * path + point]});
  }
  return cut_records(records, {.labels = {"ward", "sex"}, .conditions = {"age", "weight"}}).data;
}

Index length_of(const Array& samples, Index path) {
  const Numbers values = samples.values<double>();
  const Index points = samples.shape()[1];
  return std::ranges::count_if(std::span(values).subspan(path * points, points),
                               [](double x) { return !std::isnan(x); });
}

TEST(ValidSamples, LabelsConditionsAndLengthsAreDrawnTogether) {
  const Dataset data = patients();
  const Model model = wild_model(data);
  constexpr Index kPaths = 1000;
  const Array samples = model.sample({0, kPaths});
  const std::vector<Index> labels = model.labels_of({0, kPaths}, {});
  const Numbers conditions = model.conditions_of({0, kPaths}, {});
  std::map<bool, RunningMoments> lengths;
  RunningMoments misfits;
  for (Index path = 0; path < kPaths; ++path) {
    const bool child = model.label_cells(labels[path])[0] == "A";
    const double age = conditions[2 * path];
    ASSERT_TRUE(age == std::floor(age) && (child ? age >= 2 && age <= 15 : age >= 30 && age <= 79)) << age;
    ASSERT_EQ(std::ranges::count(data.conditions, conditions[2 * path + 1]), 0);
    const double rank = child ? (age - 1.5) / 14 : (age - 29.5) / 50;
    misfits.add(conditions[2 * path + 1] - 20 - 50 * rank);
    lengths[rank > 0.5].add(static_cast<double>(length_of(samples, path)));
  }
  EXPECT_LT(misfits.root_mean_square(), 6);  // 3 in the data, and 20 if they were independent
  EXPECT_NEAR(lengths[false].mean(), 5.3, 0.4);
  EXPECT_NEAR(lengths[true].mean(), 8.7, 0.4);
  EXPECT_TRUE(model.sample({0, 50}, {.full_length = true}).all_finite());

  for (const Index label : model.labels_of({0, 100}, {.conditions = {14, 63}}))
    EXPECT_EQ(model.label_cells(label)[0], "A");
  for (const Index label : model.labels_of({0, 100}, {.label = "sex=F"})) EXPECT_EQ(model.label_cells(label)[1], "F");
  EXPECT_GE(length_of(model.sample({0, 1}, {.conditions = {78, 68}}), 0), 8);
}

TEST(ValidSamples, AConditionIsNeverClampedInSilence) {
  const Model model = wild_model(patients());
  EXPECT_TRUE(model.cautions({.conditions = {79, 40}}, DType::kFloat32).empty());
  EXPECT_NE(model.cautions({.conditions = {95, 40}}, DType::kFloat32).at(0).find("'age' is 95"), std::string::npos);
  EXPECT_TRUE(fails_with("'age' is 400", [&] { model.sample({0, 1}, {.conditions = {400, 40}}); }));
}

TEST(ValidSamples, DrawnStartsCoverTheHistory) {
  Numbers prices = autoregression(4, 4800, 1);
  for (Index i = 0; i < 4800; ++i) prices[i] = std::exp(0.001 * static_cast<double>(i) + 0.01 * prices[i]);
  const Model model = wild_model(windows_of({{"price", prices}}));
  const auto starts = [&](bool drawn) {
    Numbers firsts =
        numbers(slice(Tensor(model.sample({0, 2000}, {.draws_start = drawn}, DType::kFloat64), cpu_device()), 1, 0, 1));
    std::ranges::sort(firsts);
    return firsts;
  };
  EXPECT_EQ(starts(false), Numbers(2000, prices.back()));
  std::ranges::sort(prices);
  for (const double level : {0.1, 0.5, 0.9})
    EXPECT_NEAR(std::log(starts(true)[static_cast<Index>(2000 * level)] / prices[static_cast<Index>(4800 * level)]), 0,
                0.2);
}

}  // namespace
}  // namespace fusde
