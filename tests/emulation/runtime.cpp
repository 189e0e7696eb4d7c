// Stand-ins for the CUDA runtime and cuBLAS.
#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <map>
#include <string>

#include <platform.cuh>

#include "cuda/cuda_backend.cuh"
#include "emulated_device.hpp"

namespace fusde::emulated {
namespace {

thread_local Stream opening;
thread_local Index stalls = 0;
thread_local std::map<const void*, std::size_t> pinned_blocks;

bool is_pinned(const void* address) {
  const auto after = pinned_blocks.upper_bound(address);
  return after != pinned_blocks.begin() &&
         std::less()(address, static_cast<const void*>(static_cast<const char*>(std::prev(after)->first) +
                                                       std::prev(after)->second));
}

cudaError_t stall() {
  ++stalls;
  return cudaSuccess;
}

// Column-major, with the argument checks that cuBLAS documents.
template <class T>
cublasStatus_t gemm(cublasHandle_t /*handle*/, cublasOperation_t op_a, cublasOperation_t op_b, int m, int n, int k,
                    const T* alpha, const T* a, int lda, const T* b, int ldb, const T* beta, T* c, int ldc) {
  if (lda < std::max(1, op_a == CUBLAS_OP_N ? m : k) || ldb < std::max(1, op_b == CUBLAS_OP_N ? k : n) ||
      ldc < std::max(1, m)) {
    return CUBLAS_STATUS_INVALID_VALUE;
  }
  for (Index column = 0; column < n; ++column) {
    for (Index row = 0; row < m; ++row) {
      T sum = 0;
      for (Index i = 0; i < k; ++i) {
        sum += a[op_a == CUBLAS_OP_N ? row + i * lda : i + row * lda] *
               b[op_b == CUBLAS_OP_N ? i + column * ldb : column + i * ldb];
      }
      T& out = c[row + column * ldc];
      out = *alpha * sum + (*beta == 0 ? 0 : *beta * out);
    }
  }
  return CUBLAS_STATUS_SUCCESS;
}

}  // namespace

const char* cudaGetErrorString(cudaError_t error) {
  if (error == cudaErrorIllegalAddress) return "a block wrote past its shared memory";
  if (error == cudaErrorLaunchFailure) return "threads wait at a barrier that others never reach";
  return "invalid argument";
}

cudaError_t cudaGetDeviceCount(int* count) {
  *count = 1;
  return cudaSuccess;
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int /*device*/) {
  *properties = opening.properties;
  return cudaSuccess;
}

// Fresh memory is all NaN, so reading it before writing it shows.
cudaError_t cudaMalloc(void** block, std::size_t bytes) {
  constexpr std::size_t kCapacity = std::size_t{4} << 30;
  *block = bytes <= kCapacity ? std::aligned_alloc(256, bytes) : nullptr;
  if (*block == nullptr) return cudaErrorMemoryAllocation;
  std::memset(*block, 0xFF, bytes);
  return stall();
}

cudaError_t cudaFree(void* block) {
  std::free(block);
  return stall();
}

cudaError_t cudaMallocHost(void** block, std::size_t bytes) {
  const cudaError_t status = cudaMalloc(block, bytes);
  if (status == cudaSuccess) pinned_blocks[*block] = bytes;
  return status;
}

cudaError_t cudaFreeHost(void* block) {
  pinned_blocks.erase(block);
  return cudaFree(block);
}

cudaError_t cudaDeviceSynchronize() { return stall(); }
cudaError_t cudaStreamSynchronize(cudaStream_t /*stream*/) { return stall(); }
cudaError_t cudaEventSynchronize(cudaEvent_t /*event*/) { return stall(); }

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned /*flags*/) {
  *event = new CUevent_st;
  return cudaSuccess;
}

cudaError_t cudaEventDestroy(cudaEvent_t event) {
  delete event;
  return cudaSuccess;
}

cudaError_t cudaMemcpyAsync(void* to, const void* from, std::size_t bytes, cudaMemcpyKind kind,
                            cudaStream_t /*stream*/) {
  std::memcpy(to, from, bytes);
  const bool waits =
      kind == cudaMemcpyDeviceToHost || (kind == cudaMemcpyHostToDevice && bytes > (64 << 10) && !is_pinned(from));
  return waits ? stall() : cudaSuccess;
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned /*flags*/) {
  *stream = new Stream(opening);
  return cudaSuccess;
}

cudaError_t cudaStreamDestroy(cudaStream_t stream) {
  delete stream;
  return cudaSuccess;
}

cublasStatus_t cublasCreate_v2(cublasHandle_t* handle) {
  *handle = new cublasContext;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasDestroy_v2(cublasHandle_t handle) {
  delete handle;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetStream_v2(cublasHandle_t /*handle*/, cudaStream_t /*stream*/) { return CUBLAS_STATUS_SUCCESS; }

void* library_symbol(const char* /*library*/, int /*version*/, const char* name) {
  static const std::map<std::string, void*> symbols{{"cublasCreate_v2", reinterpret_cast<void*>(cublasCreate_v2)},
                                                    {"cublasDestroy_v2", reinterpret_cast<void*>(cublasDestroy_v2)},
                                                    {"cublasSetStream_v2", reinterpret_cast<void*>(cublasSetStream_v2)},
                                                    {"cublasSgemm_v2", reinterpret_cast<void*>(gemm<float>)},
                                                    {"cublasDgemm_v2", reinterpret_cast<void*>(gemm<double>)}};
  return symbols.at(name);
}

}  // namespace fusde::emulated

namespace fusde {

Index emulated_stalls() { return emulated::stalls; }

DevicePtr emulated_cuda_device(Emulation emulation) {
  emulated::opening = {{"host emulation", 9, 0, 2, static_cast<std::size_t>(emulation.shared_kib) * 1024},
                       emulation.reversed};
  emulation.options.specialise = emulation.specialise;
  return emulated::open_backend(emulation.options);
}

}  // namespace fusde
