#include "cuda/cuda_backend.cuh"

namespace fusde::FUSDE_CUDA_NAMESPACE {
namespace {

void* allocate(std::size_t bytes) {
  void* block = nullptr;
  const cudaError_t status = cudaMalloc(&block, bytes);
  if (status == cudaErrorMemoryAllocation) {
    static_cast<void>(cudaGetLastError());  // handled here, so it must not surface in the caller's own checks
    return nullptr;
  }
  check(status, "allocate memory");
  return block;
}

// Releases run in destructors, which cannot throw. They fail only if the context is already lost or shut down.
void release(void* block) { static_cast<void>(cudaFree(block)); }

}  // namespace

CudaBackend::CudaBackend(const cudaDeviceProp& properties, const GpuOptions& options)
    : Backend({allocate, release}),
      properties_(properties),
      options_(options),
      stream_(static_cast<cudaStream_t>(options.stream.value_or(nullptr))) {
  require(options.most_warps >= 1, "a block needs at least 1 warp, not ", options.most_warps);
  if (!options.stream) check(cudaStreamCreateWithFlags(&stream_, cudaStreamNonBlocking), "create a stream");
}

CudaBackend::~CudaBackend() {
  cublas_.reset();
  if (!options_.stream) static_cast<void>(cudaStreamDestroy(stream_));
}

std::string CudaBackend::description() const {
  return message(properties_.name, ", sm_", properties_.major, properties_.minor);
}

void CudaBackend::upload(void* to, std::span<const std::byte> from) {
  if (from.empty()) return;
  if (recording_ != nullptr) recording_->uploads.push_back({to, {from.begin(), from.end()}});
  if (recording_ == nullptr || !recording_->dry) staging_.upload(to, from, stream_);
}

void CudaBackend::download(std::span<std::byte> to, const void* from) {
  if (to.empty()) return;
  check(cudaMemcpyAsync(to.data(), from, to.size(), cudaMemcpyDeviceToHost, stream_), "copy from the GPU");
  synchronize();
}

void CudaBackend::synchronize() { check(cudaStreamSynchronize(stream_), "finish its queued work"); }

void CudaBackend::synchronize_all() { check(cudaDeviceSynchronize(), "finish all queued work"); }

bool CudaBackend::is_captured() const {
  cudaStreamCaptureStatus status = cudaStreamCaptureStatusNone;
  check(cudaStreamIsCapturing(stream_, &status), "ask whether a stream is captured");
  return status != cudaStreamCaptureStatusNone;
}

void CudaBackend::run(const UserKernel& kernel) {
  require(recording_ == nullptr, "a closed form cannot be recorded");
  kernel.on_gpu(stream_);
  check(cudaGetLastError(), "launch a kernel");
}

DevicePtr open_backend(const GpuOptions& options) {
  int count = 0;
  const cudaError_t status = cudaGetDeviceCount(&count);
  require<DeviceError>(status != cudaErrorInsufficientDriver,
                       "no usable CUDA GPU: the NVIDIA driver is missing, or older than this build needs");
  require<DeviceError>(status == cudaSuccess, "no usable CUDA GPU: ", cudaGetErrorString(status));
  int current = 0;
  check(cudaGetDevice(&current), "name the current GPU");
  cudaDeviceProp properties{};
  check(cudaGetDeviceProperties(&properties, current), "describe the GPU");
  require<DeviceError>(properties.major >= 8, "no usable CUDA GPU: ", properties.name, " is sm_", properties.major,
                       properties.minor, ", and the kernels need sm_80 or newer");
  return std::make_shared<CudaBackend>(properties, options);
}

}  // namespace fusde::FUSDE_CUDA_NAMESPACE
