#include <cuda_runtime.h>

#include <fusde/autodiff/ops.hpp>
#include <fusde/gan/gpu_sampler.hpp>

#include "support/checks.hpp"
#include "support/devices.hpp"
#include "support/models.hpp"

namespace fusde {
namespace {

class Graphs : public DeviceTest {};
INSTANTIATE_TEST_SUITE_P(, Graphs, testing::Values("cuda"), [](const auto& info) { return info.param; });

// Capture fails if anything allocates or waits.
TEST_P(Graphs, CaptureTheSamplersAndEachRunDrawsNewPaths) {
  const auto [model, options] = saved_models(device()).back();
  const GpuSampler sampler(model, 100, options);
  const Tensor out({100, std::ssize(model.times), std::ssize(model.channels)}, DType::kFloat32, device());
  const GpuStepper stepper(model, 100, options);
  const Tensor state = out.empty_like({2 + 100 * stepper.row_size()});
  const Tensor point = out.empty_like({100, std::ssize(model.channels)});
  cudaStream_t stream = nullptr;
  cudaGraph_t graph = nullptr;
  cudaGraphExec_t runnable = nullptr;
  ASSERT_EQ(cudaStreamCreate(&stream), cudaSuccess);
  ASSERT_EQ(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal), cudaSuccess);
  sampler.sample(out.data<float>(), stream);
  stepper.begin(state.data(), point.data<float>(), stream);
  for (Index step = 0; step < stepper.steps(); ++step) stepper.step(step, state.data(), point.data<float>(), stream);
  ASSERT_EQ(cudaStreamEndCapture(stream, &graph), cudaSuccess);
  ASSERT_EQ(cudaGraphInstantiate(&runnable, graph, 0), cudaSuccess);
  for (const std::uint64_t first : {0, 100}) {
    ASSERT_EQ(cudaGraphLaunch(runnable, stream), cudaSuccess);
    ASSERT_EQ(cudaStreamSynchronize(stream), cudaSuccess);
    EXPECT_EQ(comparable(numbers(out)), comparable(numbers(model.sample_on_device({first, 100}, options))));
    EXPECT_EQ(comparable(numbers(point)), comparable(numbers(slice(out, 1, out.shape()[1] - 1, out.shape()[1]))));
  }
  EXPECT_EQ(cudaGraphExecDestroy(runnable), cudaSuccess);
  EXPECT_EQ(cudaGraphDestroy(graph), cudaSuccess);
  EXPECT_EQ(cudaStreamDestroy(stream), cudaSuccess);
}

}  // namespace
}  // namespace fusde
