#include <cuda_runtime.h>

#include <fusde/gan/gpu_sampler.hpp>

#include "support/checks.hpp"
#include "support/devices.hpp"
#include "support/models.hpp"

namespace fusde {
namespace {

class Graphs : public DeviceTest {};
INSTANTIATE_TEST_SUITE_P(, Graphs, testing::Values("cuda"), [](const auto& info) { return info.param; });

// Capture fails if anything allocates or waits.
TEST_P(Graphs, CaptureTheSamplerAndEachRunDrawsNewPaths) {
  const auto [model, options] = saved_models(device()).back();
  const GpuSampler sampler(model, 100, options);
  const Tensor out({100, std::ssize(model.times), std::ssize(model.channels)}, DType::kFloat32, device());
  cudaStream_t stream = nullptr;
  cudaGraph_t graph = nullptr;
  cudaGraphExec_t runnable = nullptr;
  ASSERT_EQ(cudaStreamCreate(&stream), cudaSuccess);
  ASSERT_EQ(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal), cudaSuccess);
  sampler.sample(out.data<float>(), stream);
  ASSERT_EQ(cudaStreamEndCapture(stream, &graph), cudaSuccess);
  ASSERT_EQ(cudaGraphInstantiate(&runnable, graph, 0), cudaSuccess);
  for (const std::uint64_t first : {0, 100}) {
    ASSERT_EQ(cudaGraphLaunch(runnable, stream), cudaSuccess);
    ASSERT_EQ(cudaStreamSynchronize(stream), cudaSuccess);
    EXPECT_EQ(numbers(out), numbers(model.sample_on_device({first, 100}, options)));
  }
  EXPECT_EQ(cudaGraphExecDestroy(runnable), cudaSuccess);
  EXPECT_EQ(cudaGraphDestroy(graph), cudaSuccess);
  EXPECT_EQ(cudaStreamDestroy(stream), cudaSuccess);
}

}  // namespace
}  // namespace fusde
