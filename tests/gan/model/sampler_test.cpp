#include <atomic>
#include <cstdlib>
#include <new>
#include <thread>

#include <hwy/targets.h>

#include <fusde/gan/sampler.hpp>
#include <fusde/kernels/devices.hpp>

#include "support/checks.hpp"
#include "support/models.hpp"

namespace {
std::atomic<long> allocations = 0;
}  // namespace

// Every allocation in the library ends in one of these two. The sanitizers bring their own.
#ifndef __SANITIZE_ADDRESS__
void* operator new(std::size_t bytes, std::align_val_t alignment) {
  ++allocations;
  void* block = nullptr;
  if (posix_memalign(&block, std::max(static_cast<std::size_t>(alignment), sizeof(void*)), bytes) != 0)
    throw std::bad_alloc();
  return block;
}
void* operator new(std::size_t bytes) { return operator new (bytes, std::align_val_t{16}); }
#endif

namespace fusde {
namespace {

// It has labels, and an anchored, a positive and a plain channel.
Model sampled_model(Solver solver = Solver::kMidpoint) {
  const std::string bytes = file_content(fixture("formats/model-v1.safetensors"));
  Model model = Model::from_content(parse_safetensors(std::as_bytes(std::span(bytes))), cpu_device());
  model.generator.stepping.solver = solver;
  return model;
}

std::vector<float> whole(Sampler& sampler, const Draw& draw, Index paths) {
  std::vector<float> values(paths * sampler.points() * sampler.channels());
  sampler.sample(draw, values);
  return values;
}

TEST(Sampler, WholePathsAndSingleStepsHaveTheModelsBits) {
  for (std::size_t solver = 0; solver < kTableauSolvers; ++solver) {
    const Model model = sampled_model(static_cast<Solver>(solver));
    Sampler sampler(model);
    const std::vector<float> expected = model.sample({5, 70}, {.seed = 3}).values<float>();
    EXPECT_EQ(whole(sampler, {.seed = 3, .first_path = 5}, 70), expected);
    std::vector<float> stepped(expected.size());
    PathState state = sampler.make_state();
    for (Index at = 0; at < Index{70} * 4; ++at) {
      const std::span<float> point(&stepped[at * 3], 3);
      if (at % 4 == 0) {
        sampler.begin({.seed = 3, .first_path = static_cast<std::uint64_t>(5 + at / 4)}, state, point);
      } else {
        sampler.step(state, point);
      }
    }
    EXPECT_EQ(stepped, expected);
    EXPECT_TRUE(fails_with("make the Sampler with more", [&] { sampler.step(state, {stepped.data(), 3}); }));
  }
}

TEST(Sampler, ContinuesAHistoryWithJumpsInTheModelsBitsAndAllocatesNothing) {
  const auto [model, options] = saved_models(cpu_device()).at(1);
  const std::vector<float> expected = model.sample({0, 40}, options).values<float>();
  Sampler sampler(model);
  std::vector<float> paths(expected.size());
  std::vector<float> stepped(expected.size());
  std::array<float, 2> start{};
  PathState state = sampler.make_state();
  Draw draw{.seed = options.seed, .history = options.history, .conditions = options.conditions};
  const long before = allocations;
  sampler.sample(draw, paths);
  for (float* out = stepped.data(); draw.first_path < 40; ++draw.first_path) {
    sampler.begin(draw, state, start);
    for (Index step = 0; step < sampler.steps(); ++step, out += 2) sampler.step(state, {out, 2});
  }
  EXPECT_EQ(allocations, before);
  EXPECT_EQ(paths, expected);
  EXPECT_EQ(stepped, expected);
  EXPECT_EQ(start, (std::array<float, 2>{99, 1}));
  EXPECT_TRUE(fails_with("continues a history", [&] { sampler.sample({.conditions = draw.conditions}, paths); }));
}

TEST(Sampler, KeepsRulesAndDrawsPremisesInTheModelsBitsAndAllocatesNothing) {
  const auto [model, options] = saved_models(cpu_device()).at(2);
  const std::vector<float> expected = model.sample({0, 40}, options).values<float>();
  Sampler sampler(model);
  std::vector<float> paths(expected.size());
  std::vector<float> stepped(expected.size());
  PathState state = sampler.make_state();
  Draw draw{.seed = options.seed, .draws_start = true};
  const auto width = static_cast<std::size_t>(sampler.channels());
  const long before = allocations;
  sampler.sample(draw, paths);
  for (float* out = stepped.data(); draw.first_path < 40; ++draw.first_path) {
    sampler.begin(draw, state, {std::exchange(out, out + width), width});
    for (Index step = 0; step < sampler.steps(); ++step, out += width) sampler.step(state, {out, width});
  }
  EXPECT_EQ(allocations, before);
  EXPECT_EQ(comparable(paths), comparable(expected));
  EXPECT_EQ(comparable(stepped), comparable(expected));
}

TEST(Sampler, AllocatesNothingAndBranches) {
  Sampler sampler(sampled_model(), 9);
  std::vector<float> paths(Index{40} * 9 * 3);
  std::array<std::array<float, 3>, 3> points{};
  PathState trunk = sampler.make_state();
  PathState branch = sampler.make_state();
  const long before = allocations;
  sampler.sample({.seed = 1, .antithetic = true}, paths);
  sampler.begin({.seed = 1}, trunk, points[0]);
  for (std::size_t future = 0; future < 3; ++future) {
    branch = trunk;
    branch.path = future % 2;
    sampler.step(branch, points.at(future));
  }
  EXPECT_EQ(allocations, before);
  EXPECT_EQ(points[0], points[2]);
  EXPECT_NE(points[0], points[1]);
#ifndef __SANITIZE_ADDRESS__
  EXPECT_GT(before, 0);
#endif
}

TEST(Sampler, TakesNoiseStartsAndAntitheticPairs) {
  const Model model = sampled_model();
  Sampler sampler(model);
  // The normals of path 2 for seed 4, and their negatives.
  std::vector<float> noise =
      standard_normal(split_seed(4, 0), {2, 1}, sampler.initial_noise_size(), cpu_device()).values<float>();
  for (Index step = 0; step < 3; ++step) {
    std::ranges::copy(
        standard_normal(split_seed(split_seed(4, 1), step), {2, 1}, sampler.step_noise_size(), cpu_device())
            .values<float>(),
        std::back_inserter(noise));
  }
  for (Index i = 0; i < sampler.noise_size(); ++i) noise.push_back(-noise[i]);
  const std::vector<double> starts{10, 20};
  const std::vector<float> pair =
      whole(sampler, {.seed = 4, .first_path = 4, .label = 1, .starts = starts, .antithetic = true}, 2);
  EXPECT_EQ(whole(sampler, {.label = 1, .starts = starts, .noise = noise}, 2), pair);
  EXPECT_EQ(pair[0], 10);
  EXPECT_EQ(pair[12], 20);
  EXPECT_TRUE(fails_with("for each path", [&] { whole(sampler, {.starts = starts}, 3); }));
}

// One path takes other loops than several do, and narrow layers take others than wide ones.
TEST(Sampler, OnEveryInstructionSetAPathHasTheSameBitsAloneAndAfterNaN) {
  for (std::int64_t targets = hwy::SupportedTargets(); targets != 0; targets &= targets - 1) {
    hwy::SetSupportedTargetsForTest(targets);
    for (const Architecture& sizes : {Architecture{33, 9, 1, 3}, {20, 21, 2, 7}, {100, 70, 2, 2}, {17, 1, 0, 1}}) {
      SCOPED_TRACE(testing::Message() << hwy::TargetName(targets & -targets) << ", state " << sizes.state);
      Model model = Model::random({{}, {}}, TimeGrid::uniform(0, 4, 5), sizes, 1, cpu_device());
      model.generator = model.generator.detached();
      const std::vector<float> together = model.sample({0, 13}).values<float>();
      Sampler sampler(model);
      const std::vector<float> poison(sampler.noise_size(), NAN);
      EXPECT_TRUE(std::isnan(whole(sampler, {.noise = poison}, 1).back()));
      std::vector<float> alone;
      for (std::uint64_t path = 0; path < 13; ++path)
        std::ranges::copy(whole(sampler, {.first_path = path}, 1), std::back_inserter(alone));
      EXPECT_EQ(alone, together);
    }
  }
  hwy::SetSupportedTargetsForTest(0);
}

TEST(Sampler, ThreadsShareAModel) {
  const Model model = sampled_model();
  std::vector<std::vector<float>> results(4);
  {
    std::vector<std::jthread> threads;
    for (std::vector<float>& result : results) {
      threads.emplace_back([&] {
        Sampler sampler(model);
        result = whole(sampler, {}, 2000);
      });
    }
  }
  EXPECT_EQ(results, std::vector(4, model.sample({0, 2000}).values<float>()));
}

}  // namespace
}  // namespace fusde
