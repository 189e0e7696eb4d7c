// Records a piece of work's launches, so that they can be queued again on any stream.
#include <utility>

#include "cuda/cuda_backend.cuh"

namespace fusde::FUSDE_CUDA_NAMESPACE {
namespace {

__global__ void seek_kernel(std::uint64_t* path_offset, std::uint64_t path) {
  if (first_item() == 0) *path_offset = path;
}

// It is the last launch of a replay, and does not read the offset, so it can also move it on.
__global__ void deliver_kernel(Index count, float* out, const float* in, std::uint64_t* path_offset, Index paths) {
  for (Index i = first_item(); i < count; i += item_stride()) out[i] = in[i];
  if (first_item() == 0) *path_offset += paths;
}

class RecordedLaunches final : public Replay {
 public:
  RecordedLaunches(const CudaBackend& owner, Tensor result, CudaBackend::Recording recording, Index paths)
      : grid_(owner.grid_of(ceil_div<Index>(result.count(), kThreads))),
        result_(std::move(result)),
        recording_(std::move(recording)),
        paths_(paths) {}

  void enqueue(float* out, void* stream) const override {
    auto* const queue = static_cast<cudaStream_t>(stream);
    for (const auto& launch : recording_.launches) launch(queue);
    launch_on(queue, deliver_kernel, grid_, kThreads, 0, result_.count(), out, result_.data<float>(),
              recording_.path_offset.as<std::uint64_t>(), paths_);
  }

  void seek(std::uint64_t path, void* stream) const override {
    launch_on(static_cast<cudaStream_t>(stream), seek_kernel, dim3(1), kThreads, 0,
              recording_.path_offset.as<std::uint64_t>(), path);
  }

 private:
  static constexpr int kThreads = 256;

  dim3 grid_;
  Tensor result_;  ///< Keeps the recording's device, and so every block that the launches use.
  CudaBackend::Recording recording_;
  Index paths_;
};

}  // namespace

std::unique_ptr<Replay> CudaBackend::record(Index paths, const std::function<Tensor(const DevicePtr&)>& work) {
  GpuOptions options = options_;
  options.stream = stream_;
  const auto twin = std::make_shared<CudaBackend>(properties_, options);
  twin->pool().stop_reuse();
  const std::uint64_t zero = 0;
  twin->recording_ = Recording{Buffer::copy_of<std::uint64_t>(*twin, {&zero, 1})};
  Tensor result = work(twin);
  synchronize();
  return std::make_unique<RecordedLaunches>(*this, std::move(result), *std::exchange(twin->recording_, std::nullopt),
                                            paths);
}

}  // namespace fusde::FUSDE_CUDA_NAMESPACE
