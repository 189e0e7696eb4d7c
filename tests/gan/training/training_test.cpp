#include <cmath>

#include <fusde/autodiff/ops.hpp>
#include <fusde/gan/evaluate.hpp>
#include <fusde/gan/losses.hpp>
#include <fusde/gan/mmd.hpp>
#include <fusde/gan/simulate.hpp>
#include <fusde/gan/trainer.hpp>
#include <fusde/kernels/devices.hpp>

#include "emulated_device.hpp"
#include "support/checks.hpp"
#include "support/devices.hpp"
#include "support/ruled_table.hpp"

namespace fusde {
namespace {

FUSDE_ON_EVERY_DEVICE(Training);

Dataset ou(Index paths, Index points, Seed seed = 0) {
  return Dataset::from_array(simulate(Process::kOu, seed, {0, paths}, points));
}

TrainSettings tiny(Index steps) { return {.state = 4, .width = 4, .steps = steps, .statistics_batch = 8, .batch = 4}; }

std::vector<double> weights(const Model& model) { return numbers(concat(model.generator.networks.parameters(), 0)); }

void finish(Trainer& trainer) {
  while (!trainer.status().done()) trainer.step();
}

void expect_like_ou(const Model& model, double ks, double volatility_error) {
  const Dataset data = ou(8192, 16, 1);
  const Assessment assessment = evaluate(model, data, split_dataset(data), {.learning_paths = 0});
  EXPECT_LT(assessment.metric("ks").value, ks);
  EXPECT_NEAR(assessment.metric("volatility").value / assessment.metric("volatility").real, 1, volatility_error);
}

TEST_P(Training, LearnsOuWithTheDefaults) {
  if (GetParam() == "emulated") GTEST_SKIP() << "too slow to emulate";
  expect_like_ou(train(ou(4096, 16), {.steps = 800}, device()), 0.05, 0.03);
}

TEST_P(Training, SaysWhichNetworksAreTooLargeToFuse) {
  if (GetParam() != "cpu") GTEST_SKIP() << "the limits are the same on every device";
  const Dataset data = ou(50, 5);
  TrainSettings settings = tiny(6);
  EXPECT_TRUE(Trainer(data, split_dataset(data), settings, device()).notes().empty());
  settings.width = 1500;
  settings.depth = 2;
  const std::vector<std::string> notes = Trainer(data, split_dataset(data), settings, device()).notes();
  ASSERT_FALSE(notes.empty());
  EXPECT_TRUE(notes.front().starts_with("the generator is too large to fuse"));
}

TEST_P(Training, TheSameSeedGivesTheSameModelAndAResumedRunDoesToo) {
  Dataset data = ou(50, 5);
  data.values[7] = NAN;
  TrainSettings settings = tiny(6);
  Trainer whole(data, split_dataset(data), settings, device());
  Safetensors checkpoint;
  while (!whole.status().done()) {
    whole.step();
    if (whole.status().step == 5) checkpoint = whole.checkpoint();
  }
  Trainer resumed(data, split_dataset(data), settings, device());
  resumed.resume(checkpoint);
  EXPECT_EQ(resumed.status().step, 5);
  finish(resumed);
  for (const auto& [name, array] : whole.checkpoint().arrays)
    EXPECT_EQ(resumed.checkpoint().arrays.at(name).values<float>(), array.values<float>()) << name;
  EXPECT_EQ(weights(train(data, settings, device())), weights(whole.model()));

  settings.seed = 1;
  EXPECT_NE(weights(train(data, settings, device())), weights(whole.model()));
  EXPECT_TRUE(
      fails_with("seed = 0", [&] { Trainer(data, split_dataset(data), settings, device()).resume(checkpoint); }));
  data.values[0] += 1e-6;
  EXPECT_TRUE(
      fails_with("other data", [&] { Trainer(data, split_dataset(data), tiny(6), device()).resume(checkpoint); }));
}

TEST(Emulation, BetweenValidationsAStepNeverWaitsForTheGpuOrAllocates) {
  Dataset data = ou(50, 4);
  data.values[7] = NAN;
  for (const Loss loss : {Loss::kGan, Loss::kMmd, Loss::kElbo}) {
    TrainSettings settings = tiny(1000);
    settings.loss = loss;
    settings.warm_start = 0;
    settings.jumps = loss == Loss::kMmd ? 1 : 0;
    Trainer trainer(data, split_dataset(data), settings, emulated_cuda_device());
    const Index before = emulated_stalls();
    trainer.step();
    trainer.step();
    const Index warmed = emulated_stalls();
    trainer.step();
    EXPECT_GT(warmed, before);
    EXPECT_EQ(emulated_stalls(), warmed) << static_cast<int>(loss);
  }
}

TEST(Trainer, LearnsFromTheCriticAlone) {
  expect_like_ou(train(ou(4096, 16), {.steps = 1500, .warm_start = 0, .statistics_weight = 0}, cpu_device()), 0.1, 0.2);
}

// Signatures see where paths go far better than how rough they are, so only the marginals are held to account.
TEST(Trainer, LearnsTheMarginalsFromTheMmdAlone) {
  const Dataset data = ou(4096, 16);
  const Model model =
      train(data, {.loss = Loss::kMmd, .steps = 1500, .warm_start = 0, .statistics_weight = 0}, cpu_device());
  EXPECT_LT(evaluate(model, data, split_dataset(data), {.learning_paths = 0}).metric("ks").value, 0.15);
}

TEST(Trainer, LearnsFromAnObjectiveOfTheUsers) {
  struct Raised final : Objective {
    Var loss(const Model& model, const Batch& batch, Seed seed) const override {
      return distance_of(batch, generate_like(model, batch, seed));
    }
    double distance(const Model& /*model*/, const Batch& batch, const Var& fake) const override {
      return distance_of(batch, fake).value().item();
    }
    static Var distance_of(const Batch& batch, const Var& fake) { return square(mean(fake - batch.real) - 2); }
  };
  const Dataset data = ou(400, 6);
  Trainer trainer(data, split_dataset(data),
                  {.steps = 400, .warm_start = 0, .statistics_weight = 0, .generator_rate = 0.01, .keep_best = false},
                  cpu_device(), nullptr,
                  [](const BatchSource&, const Generator&, Seed) { return std::make_unique<Raised>(); });
  finish(trainer);
  EXPECT_NEAR(mean_of(trainer.model().generate(1, {0, 2000}, {})), 2, 0.1);
}

TEST(Trainer, LearnsHowOftenRepeatedValuesOccurAndChange) {
  const RuledTable table(1, 12'000);
  const Dataset data = windows_of({table.columns[2], table.columns[5], table.columns[10]});
  const Dataset samples = Dataset::from_array(
      train(data, {.steps = 700, .warm_start = 1}, cpu_device()).sample({0, 4000}, {}, DType::kFloat64));
  const auto shares = [](const Dataset& paths, Index channel) {
    std::array<double, 2> counts{};  // of zeros, and of zero moves
    for (Index i = 0; i < paths.paths() * 11; ++i) {
      const double value = paths.at(i / 11, i % 11, channel);
      counts[0] += value == 0 ? 1 : 0;
      counts[1] += value == paths.at(i / 11, i % 11 + 1, channel) ? 1 : 0;
    }
    return std::array{counts[0] / static_cast<double>(paths.paths() * 11),
                      counts[1] / static_cast<double>(paths.paths() * 11)};
  };
  for (Index channel = 0; channel < 3; ++channel) {
    for (const int which : {0, 1})
      EXPECT_NEAR(shares(samples, channel).at(which), shares(data, channel).at(which), 0.04)
          << data.channels[channel] << which;
  }
}

TEST(Trainer, GapsDoNotLowerTheVolatility) {
  Dataset data = ou(4096, 16);
  for (std::size_t i = 0; i < data.values.size(); ++i) {
    if (uniform_draw(5, i) < 0.3) data.values[i] = NAN;
  }
  expect_like_ou(train(data, {.steps = 800}, cpu_device()), 0.06, 0.05);
}

TEST(Trainer, LearnsEachLabelsOwnPaths) {
  Dataset data = ou(1200, 8);
  data.label_names = {"low", "high"};
  for (Index path = 0; path < data.paths(); ++path) {
    data.labels.push_back(path % 4 == 0 ? 1 : 0);
    for (Index point = 0; point < data.points(); ++point) data.at(path, point, 0) += path % 4 == 0 ? 6 : 0;
  }
  const Model model = train(data, {.steps = 500}, cpu_device());
  const auto level = [&](const SampleOptions& options) {
    return mean(Tensor(model.sample({0, 4000}, options), cpu_device())).value().item();
  };
  EXPECT_NEAR(level({.label = "high"}) - level({.label = "low"}), 6, 0.3);
  EXPECT_NEAR(level({}) - level({.label = "low"}), 1.5, 0.3);
  EXPECT_TRUE(fails_with("it has low, high", [&] { level({.label = "middle"}); }));
}

TEST(Trainer, EveryPresetAndKindOfCriticMovesTheGenerator) {
  const Dataset data = ou(40, 4);
  for (const std::string_view name : kPresetNames) {
    TrainSettings settings = preset(name);
    settings.batch = 8;
    settings.step_size = 0.1;
    settings.steps = 4;
    Trainer trainer(data, split_dataset(data), settings, cpu_device());
    const std::vector<double> before = weights(trainer.model());
    finish(trainer);
    EXPECT_NE(weights(trainer.model()), before) << name;
  }
  EXPECT_EQ(resolved(preset("ou"), EncodedPaths(ou(512, 4))).steps, 100);
}

TEST(Trainer, ADivergingRunGoesBackAndThenSaysWhy) {
  const Dataset data = ou(40, 30);
  TrainSettings settings = tiny(40);
  settings.warm_rate = 1e9;
  Trainer trainer(data, split_dataset(data), settings, cpu_device());
  EXPECT_TRUE(fails_with("diverged", [&] { finish(trainer); }));
  EXPECT_EQ(trainer.status().rollbacks, 4);
  EXPECT_TRUE(trainer.model().sample({0, 4}).all_finite());
}

TEST(Trainer, MemoryIsFlatOverALongRun) {
  const DevicePtr device = cpu_device(1);
  const Dataset data = ou(50, 4);
  TrainSettings settings = tiny(10'000);
  settings.warm_start = 0.01;
  settings.critic_steps = 1;
  Trainer trainer(data, split_dataset(data), settings, device);
  while (trainer.status().step < 1000) trainer.step();
  const MemoryPool::Usage early = device->pool().usage();
  finish(trainer);
  EXPECT_EQ(device->pool().usage().live_bytes, early.live_bytes);
  EXPECT_LE(device->pool().usage().peak_bytes, early.peak_bytes + 4096);
}

TEST(Trainer, TheCriticsFirstSlopeStaysSmallOnLongNoisyPaths) {
  for (const Index points : {64, 640, 6400}) {
    const Var noise = standard_normal(1, {0, 8}, points, cpu_device()).view({8, points, 1});
    const TrainSettings settings = resolved({}, EncodedPaths(Dataset::from_array(noise.value().to_array())));
    const double horizon = *settings.step_size * static_cast<double>(points - 1);
    const Critic critic{Networks::random_critic({.width = 32}, 1, cpu_device()),
                        {TimeGrid::uniform(0, horizon, points), {horizon / 2, 2 / horizon}},
                        *settings.control_scale};
    EXPECT_LT(mean(sqrt(sum(square(flatten(critic_slope(critic, noise))), 1))).value().item(), 3) << points;
  }
}

TEST(Trainer, RefusesWhatItCannotLearnFrom) {
  const auto train_on = [](const Dataset& data, const TrainSettings& settings = tiny(1)) {
    train(data, settings, cpu_device());
  };
  EXPECT_TRUE(fails_with("at least 2 paths", [&] { train_on(ou(1, 5)); }));
  EXPECT_TRUE(fails_with("nothing to learn", [&] { train_on({{"x"}, {0, 1}, {3, 3, 3, 3}}); }));
  EXPECT_TRUE(fails_with("inf at point 1 of path 0", [&] { train_on({{"x"}, {0, 1}, {3, HUGE_VAL, 3, 3}}); }));
  EXPECT_TRUE(fails_with("'steps'", [&] { train_on(ou(9, 5), tiny(0)); }));
}

TEST(Mmd, IsUnbiasedAndSeesMoreThanTheTotalIncrement) {
  const TimeGrid times({0, 1, 2});
  const auto features = [&](Seed seed, const std::vector<float>& bump) {
    const Var paths =
        0.1 * Var(standard_normal(seed, {0, 4}, 3, cpu_device())) + Tensor(Array({3}, bump), cpu_device());
    return signature_features(reshape(paths, {4, 3, 1}), times, 3);
  };
  double same = 0;
  for (Seed seed = 0; seed < 2000; seed += 2)
    same += squared_mmd(features(seed, {0, 0, 0}), features(seed + 1, {0, 0, 0})).value().item() / 1000;
  EXPECT_NEAR(same, 0, 1e-3);  // the biased estimate is near 0.01
  EXPECT_GT(squared_mmd(features(0, {0, 0, 0}), features(1, {0, 1, 0})).value().item(), 0.2);
  EXPECT_GT(squared_mmd(features(0, {0, 0, 0}), features(1, {1, 1, 1})).value().item(), 0.2);
}

}  // namespace
}  // namespace fusde
