#include <fusde/autodiff/ops.hpp>
#include <fusde/gan/gpu_sampler.hpp>

#include "emulated_device.hpp"
#include "support/checks.hpp"
#include "support/devices.hpp"
#include "support/models.hpp"

namespace fusde {
namespace {

FUSDE_ON_EVERY_DEVICE(OnDevice);

TEST_P(OnDevice, PathsAreTheHostsAndHaveDeltas) {
  for (const auto& [model, options] : saved_models(device())) {
    EXPECT_LT(relative_error(numbers(model.sample_on_device({3, 20}, options)),
                             model.sample({3, 20}, options).values<double>()),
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

TEST_P(OnDevice, TheGpuSamplerMovesOnByItselfAndAllocatesNothing) {
  for (const auto& [model, options] : saved_models(device())) {
    if (GetParam() == "cpu") {
      EXPECT_THROW(GpuSampler(model, 20, options), std::invalid_argument);
      continue;
    }
    const GpuSampler sampler(model, 20, options);
    const Tensor out({20, std::ssize(model.times), std::ssize(model.channels)}, DType::kFloat32, device());
    for (const std::uint64_t first : {0, 20, 7, 27}) {
      const MemoryPool::Usage before = device()->pool().usage();
      if (first == 7) sampler.seek(first, device()->stream());
      sampler.sample(out.data<float>(), device()->stream());
      EXPECT_EQ(device()->pool().usage().source_allocations, before.source_allocations);
      EXPECT_EQ(numbers(out), numbers(model.sample_on_device({first, 20}, options))) << first;
    }
  }
}

}  // namespace
}  // namespace fusde
