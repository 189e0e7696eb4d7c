#include <numeric>

#include <fusde/autodiff/ops.hpp>
#include <fusde/gan/gpu_sampler.hpp>
#include <fusde/gan/sampler.hpp>

#include "emulated_device.hpp"
#include "support/checks.hpp"
#include "support/devices.hpp"
#include "support/models.hpp"

namespace fusde {
namespace {

FUSDE_ON_EVERY_DEVICE(OnDevice);

TEST_P(OnDevice, PathsAreTheHostsAndHaveDeltas) {
  for (const auto& [model, options] : saved_models(device())) {
    EXPECT_LT(relative_error(comparable(numbers(model.sample_on_device({3, 20}, options))),
                             comparable(model.sample({3, 20}, options).values<double>())),
              1e-6);
  }
  const Model model = saved_models(device()).front().first;
  const Var starts = Var::leaf(tensor({3}, {40, 0, 0}).value());
  const Var price = mean(slice(model.sample_on_device({0, 20}, {}, starts), 2, 0, 1));
  EXPECT_NEAR(numbers(grad(price, {starts}).front())[0], mean_of(price) / 40, 1e-5);
}

TEST_P(OnDevice, CoarseSamplingIsWithinAPercent) {
  if (GetParam() == "cpu") GTEST_SKIP() << "the CPU has one precision";
  const auto sample = [&](bool coarse) {
    const GpuOptions options{.coarse_sampling = coarse};
    const DevicePtr gpu = GetParam() == "cuda" ? cuda_device(options) : emulated_cuda_device({.options = options});
    const Generator generator{Networks::random_generator({.state = 32}, 1, gpu), {TimeGrid::uniform(0, 8, 64)}};
    return numbers(generator.detached().sample(2, {0, 32}).values);
  };
  const double error = relative_error(sample(true), sample(false));
  RecordProperty("error", std::to_string(error));
  EXPECT_GT(error, 1e-4);
  EXPECT_LT(error, 1e-2);
}

TEST(GpuSampler, RefusesTheCpu) {
  EXPECT_TRUE(fails_with("only a GPU", [] { GpuSampler(saved_models(cpu_device()).front().first, 20); }));
}

class OnGpu : public DeviceTest {
 protected:
  static constexpr Index kPaths = 20;

  Tensor floats(const Shape& shape) const { return {shape, DType::kFloat32, device()}; }

  Tensor whole(const GpuSampler& sampler, const Model& model, Index points, GpuInputs inputs = {}) const {
    Tensor out = floats({kPaths, points, std::ssize(model.channels)});
    const Index stalls = emulated_stalls();
    sampler.sample(out.data<float>(), device()->stream(), inputs);
    EXPECT_EQ(emulated_stalls(), stalls);
    return out;
  }

  // Steps from `first` on. `noise` is for whole paths.
  Var finish(const GpuStepper& stepper, const Model& model, const Tensor& state, Index first,
             const Var& noise = {}) const {
    Vars points;
    for (Index step = first; step < stepper.steps(); ++step) {
      const Index from = stepper.initial_noise_size() + step * stepper.step_noise_size();
      const Var own = noise.defined() ? slice(noise, 1, from, from + stepper.step_noise_size()) : Var();
      const Tensor point = floats({kPaths, 1, std::ssize(model.channels)});
      const Index stalls = emulated_stalls();
      stepper.step(step, state.data(), point.data<float>(), device()->stream(), own.value().data<float>());
      EXPECT_EQ(emulated_stalls(), stalls);
      points.emplace_back(point);
    }
    return concat(points, 1);
  }
};
INSTANTIATE_TEST_SUITE_P(, OnGpu, testing::Values("emulated", "cuda"), [](const auto& info) { return info.param; });

TEST_P(OnGpu, TheSamplerMovesOnByItself) {
  for (const auto& [model, options] : saved_models(device())) {
    const GpuSampler sampler(model, kPaths, options);
    for (const std::uint64_t first : {0, 20, 7, 27}) {
      if (first == 7) sampler.seek(first, device()->stream());
      EXPECT_EQ(comparable(numbers(whole(sampler, model, std::ssize(model.times)))),
                comparable(numbers(model.sample_on_device({first, kPaths}, options))))
          << first;
    }
  }
}

// Every kind of draw, against the CPU's Sampler, and then a step at a time against that.
TEST_P(OnGpu, DrawsAreTheHostsAndStepsHaveTheBitsOfWholePaths) {
  for (int trial = 0; trial < 8; ++trial) {
    SCOPED_TRACE(trial);
    auto [model, options] = saved_models(device()).at(trial < 6 ? trial % 2 : 2);
    if (trial == 2) model.generator.stepping.solver = Solver::kReversibleHeun;
    const Index points = std::ssize(model.times) + trial % 6 - 2;
    const GpuDraw draw{points, trial / 2 == 1 || trial == 7, trial == 4, trial / 2 == 2};
    const GpuSampler sampler(model, kPaths, options, draw);
    const Var noise = draw.takes_noise ? standard_normal(1, {0, kPaths}, sampler.noise_size(), device()) : Var();
    const Var starts = draw.takes_starts ? exp(standard_normal(2, {0, kPaths}, 3, device())) : Var();
    sampler.seek(6, device()->stream());
    const Var paths = whole(sampler, model, points, {starts.value().data<float>(), noise.value().data<float>()});

    const std::vector<float> host_noise = noise.defined() ? noise.value().values<float>() : std::vector<float>();
    const std::vector<double> host_starts = starts.defined() ? numbers(slice(starts, 1, 0, 1)) : std::vector<double>();
    std::vector<float> expected(paths.value().count());
    Sampler(model, points)
        .sample({options.seed, 6, -1, host_starts, draw.antithetic, host_noise, options.history, options.conditions,
                 options.draws_start},
                expected);
    EXPECT_LT(relative_error(comparable(numbers(paths)), comparable<double>({expected.begin(), expected.end()})), 1e-4);

    const GpuStepper stepper(model, kPaths, options, draw);
    const Tensor state = floats({static_cast<Index>(stepper.state_bytes() / sizeof(float))});
    const Tensor first = floats({kPaths, 1, paths.shape()[2]});
    const Var initial = noise.defined() ? slice(noise, 1, 0, stepper.initial_noise_size()) : Var();
    stepper.seek(6, device()->stream());
    stepper.begin(state.data(), first.data<float>(), device()->stream(),
                  {starts.value().data<float>(), initial.value().data<float>()});
    const Var rest = finish(stepper, model, state, 0, noise);
    EXPECT_EQ(comparable(numbers(options.history.empty() ? concat({first, rest}, 1) : rest)),
              comparable(numbers(paths)));
  }
}

TEST_P(OnGpu, AStateCanBeSavedAndBranched) {
  const Model model = saved_models(device()).front().first;
  const GpuStepper stepper(model, kPaths);
  const Tensor state = floats({2 + kPaths * stepper.row_size()});
  const Tensor other = state.empty_like(state.shape());
  const Tensor point = floats({kPaths, 3});
  stepper.begin(state.data(), point.data<float>(), device()->stream());
  stepper.step(0, state.data(), point.data<float>(), device()->stream());
  const Tensor saved = clone(state);
  const Tensor branched = clone(state);
  const Var future = finish(stepper, model, state, 1);
  stepper.begin(other.data(), point.data<float>(), device()->stream());
  EXPECT_EQ(numbers(point), numbers(slice(model.sample_on_device({kPaths, kPaths}), 1, 0, 1)));
  EXPECT_EQ(numbers(finish(stepper, model, saved, 1)), numbers(future));

  assign(branched.view({stepper.row_size()}, 2 + stepper.row_size()), branched.view({stepper.row_size()}, 2));
  const Var futures = finish(stepper, model, branched, 1);
  EXPECT_EQ(numbers(slice(futures, 0, 0, 1)), numbers(slice(future, 0, 0, 1)));
  for (const Var& row : {slice(future, 0, 0, 1), slice(future, 0, 1, 2)})
    EXPECT_NE(numbers(slice(futures, 0, 1, 2)), numbers(row));

  EXPECT_TRUE(fails_with("GpuDraw::points", [&] {
    stepper.step(stepper.steps(), state.data(), point.data<float>(), device()->stream());
  }));
  EXPECT_TRUE(fails_with("takes_noise", [&] {
    stepper.step(0, state.data(), point.data<float>(), device()->stream(), point.data<float>());
  }));
  EXPECT_TRUE(fails_with("even number", [&] { GpuSampler(model, 3, {}, {.antithetic = true}); }));
}

TEST_P(OnGpu, UploadsOfAnySizeArriveWhole) {
  for (const Index count : {100, 20'000, 9'000'001, 30'000}) {
    std::vector<float> values(count);
    std::iota(values.begin(), values.end(), static_cast<float>(count % 7));
    const Tensor tensor = floats({count});
    const Index stalls = emulated_stalls();
    device()->upload(tensor.data(), std::as_bytes(std::span(values)));
    // The second makes the pinned pages, and the third fills them.
    EXPECT_TRUE(count == 20'000 || count == 9'000'001 || emulated_stalls() == stalls) << count;
    EXPECT_TRUE(tensor.values<float>() == values) << count;
  }
}

}  // namespace
}  // namespace fusde
