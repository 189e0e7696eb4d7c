#pragma once

#include <algorithm>
#include <memory>
#include <mutex>
#include <vector>

#include <platform.cuh>

#include <fusde/core/error.hpp>
#include <fusde/kernels/backend.hpp>
#include <fusde/kernels/devices.hpp>
#include <fusde/kernels/portable.hpp>

#include "cuda/staging.cuh"

namespace fusde::FUSDE_CUDA_NAMESPACE {

inline void check(cudaError_t status, const char* action) {
  if (status != cudaSuccess) throw DeviceError(message("CUDA could not ", action, ": ", cudaGetErrorString(status)));
}

template <class... Parameters, class... Arguments>
void launch_on(cudaStream_t stream, void (*kernel)(Parameters...), dim3 grid, int threads, std::size_t shared_bytes,
               const Arguments&... arguments) {
  cudaLaunchConfig_t config{};
  config.gridDim = grid;
  config.blockDim = dim3(threads);
  config.dynamicSmemBytes = shared_bytes;
  config.stream = stream;
  check(cudaLaunchKernelEx(&config, kernel, arguments...), "launch a kernel");
}

/// What a piece of work asked of the GPU.
struct Recording {
  struct Upload {
    void* to;
    std::vector<std::byte> bytes;
  };
  using Launches = std::vector<std::function<void(cudaStream_t)>>;

  const std::uint64_t* path_offset = nullptr;
  bool dry = false;  ///< Whether the GPU was left out.
  Launches launches;
  std::vector<Upload> uploads;
};

/// Work is queued on one stream, so a pooled block can be reused as soon as its last kernel has been queued.
class CudaBackend final : public Backend {
 public:
  CudaBackend(const cudaDeviceProp& properties, const GpuOptions& options);
  CudaBackend(const CudaBackend&) = delete;
  CudaBackend& operator=(const CudaBackend&) = delete;
  ~CudaBackend() override;

  std::string name() const override { return kDeviceName; }
  std::string description() const override;
  void upload(void* to, std::span<const std::byte> from) override;
  void download(std::span<std::byte> to, const void* from) override;
  void synchronize() override;
  void synchronize_all() override;
  void* stream() const override { return stream_; }

  void map(Map map, const Tensor& out, const Tensor& a, const Tensor& b) override;
  void copy(Extents extents, const Tensor& out, Strides to, const Tensor& in, Strides from) override;
  void sum(Extents extents, const Tensor& out, const Tensor& in) override;
  void take(Extents extents, std::span<const Index> indices, const Tensor& out, const Tensor& in) override;
  void scatter_add(Extents extents, std::span<const Index> indices, const Tensor& out, const Tensor& in) override;
  void count_below(const Tensor& out, const Tensor& in, const Tensor& table) override;
  void interpolate(std::span<const double> x, std::span<const double> y, bool slopes, const Tensor& out,
                   const Tensor& in) override;
  void matmul(Product product, ProductSizes sizes, const Tensor& out, const Tensor& a, const Tensor& b) override;
  void draw(const NoisePlan& plan, std::uint64_t first_path, const Tensor& out) override;
  void draw_choices(Seed seed, std::uint64_t first_path, std::span<const double> bounds, const Tensor& out) override;
  void add_jumps(const Tensor& laws, std::span<const double> lengths, const Tensor& in, const Tensor& out,
                 const Tensor& slopes) override;
  void descend(Descent descent, const DescentState& state, const Tensor& parameters, const Tensor& gradient) override;

  void signature(int depth, const Tensor& out, const Tensor& increments) override;
  void signature_backward(int depth, const Tensor& gradient, const Tensor& increments, const Tensor& signature,
                          const Tensor& cotangent) override;

  void run(const UserKernel& kernel) override;
  std::unique_ptr<Recorder> recorder() override;
  /// Unless the recording is dry, the memory that `work` used is never used for anything else.
  void record_into(Recording& recording, const std::function<void()>& work);

  void scan(const Scan& scan, const Itinerary& itinerary, std::span<const Tensor> tensors) override;

  const cudaDeviceProp& properties() const { return properties_; }
  const GpuOptions& options() const { return options_; }
  bool records() const { return recording_ != nullptr; }
  /// Whether the caller is capturing the stream as a graph.
  bool is_captured() const;
  /// Null unless launches are being recorded.
  const std::uint64_t* path_offset() const { return recording_ != nullptr ? recording_->path_offset : nullptr; }

  template <class... Parameters, class... Arguments>
  void launch(void (*kernel)(Parameters...), dim3 grid, int threads, std::size_t shared_bytes,
              const Arguments&... arguments) {
    if (recording_ == nullptr || !recording_->dry)
      launch_on(stream_, kernel, grid, threads, shared_bytes, arguments...);
    if (recording_ == nullptr) return;
    recording_->launches.push_back(
        [=](cudaStream_t stream) { launch_on(stream, kernel, grid, threads, shared_bytes, arguments...); });
  }

  /// For kernels that stride over `count` items, from `first_item()` by `item_stride()`.
  template <class... Parameters, class... Arguments>
  void launch_over(Index count, void (*kernel)(Parameters...), const Arguments&... arguments) {
    constexpr Index kThreads = 128;
    if (count > 0) launch(kernel, grid_of(ceil_div(count, kThreads)), kThreads, 0, arguments...);
  }

  /// No more blocks than keep the device full.
  dim3 grid_of(Index blocks) const {
    return {static_cast<unsigned>(std::min(blocks, Index{16} * properties_.multiProcessorCount))};
  }

 private:
  cublasHandle_t cublas();

  cudaDeviceProp properties_;
  GpuOptions options_;
  cudaStream_t stream_ = nullptr;
  Staging staging_;
  Recording* recording_ = nullptr;
  std::once_flag cublas_opened_;
  std::shared_ptr<cublasContext> cublas_;
};

__device__ __forceinline__ Index first_item() { return Index{blockIdx.x} * blockDim.x + threadIdx.x; }
__device__ __forceinline__ Index item_stride() { return Index{gridDim.x} * blockDim.x; }

DevicePtr open_backend(const GpuOptions& options);

}  // namespace fusde::FUSDE_CUDA_NAMESPACE
