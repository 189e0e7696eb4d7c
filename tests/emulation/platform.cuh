// The host twin of kernels/src/cuda/hardware/platform.cuh. With it the CUDA sources compile as plain C++, with no
// toolkit, and run with a fiber for each thread. That checks their logic and says nothing of their speed.
#pragma once

#include <bit>
#include <cmath>
#include <cstddef>
#include <functional>
#include <future>
#include <numbers>
#include <string>
#include <utility>

// NOLINTBEGIN(readability-identifier-naming): these are CUDA's own names.

#define FUSDE_CUDA_NAMESPACE emulated

#define __device__
#define __global__
#define __forceinline__ inline
#define __grid_constant__
#define __launch_bounds__(threads, blocks)

namespace fusde::emulated {

inline constexpr const char* kDeviceName = "cuda-emulated";

struct alignas(8) uint2 {
  unsigned x, y;
};

struct alignas(16) uint4 {
  unsigned x, y, z, w;
};

struct dim3 {
  dim3(unsigned x = 1, unsigned y = 1) : x(x), y(y) {}
  unsigned x, y;
};

// The device's side.

inline dim3 threadIdx, blockIdx, blockDim, gridDim;

uint4* dynamic_shared();
void __syncthreads();
float __shfl_xor_sync(unsigned mask, float value, int lane_mask);
unsigned pack_bf16(float first, float second);
void mma_bf16(float* sum, uint4 a, unsigned b0, unsigned b1);
unsigned transpose_block(unsigned pair);
uint4 load_blocks(const uint4* row, bool transposed);

template <bool kTransposed>
uint4 load_blocks(const uint4* row) {
  return load_blocks(row, kTransposed);
}

inline float __uint_as_float(unsigned bits) { return std::bit_cast<float>(bits); }
inline unsigned __float_as_uint(float value) { return std::bit_cast<unsigned>(value); }
inline float fast_exp2(float x) { return std::exp2(x); }
inline float fast_reciprocal(float x) { return 1 / x; }
inline float maximum_or_nan(float a, float b) { return a < b || std::isnan(b) ? b : a; }
inline int warp_uniform(int value) { return value; }
inline int opaque(int value) { return value; }
inline void prefetch(const float* /*address*/) {}
inline void add_to_memory(float* sum, float term) { *sum += term; }
inline void add_to_memory(float* sums, const float (&terms)[4]) {
  for (int i = 0; i < 4; ++i) sums[i] += terms[i];
}
inline float cospif(float x) { return static_cast<float>(std::cos(std::numbers::pi * x)); }
inline float sinpif(float x) { return static_cast<float>(std::sin(std::numbers::pi * x)); }

// The runtime.

enum cudaError_t {
  cudaSuccess,
  cudaErrorInvalidValue,
  cudaErrorMemoryAllocation,
  cudaErrorInsufficientDriver,
  cudaErrorIllegalAddress,
  cudaErrorLaunchFailure,
};
enum cudaMemcpyKind { cudaMemcpyHostToDevice, cudaMemcpyDeviceToHost, cudaMemcpyDeviceToDevice };
enum cudaFuncAttribute { cudaFuncAttributeMaxDynamicSharedMemorySize };
enum cudaStreamCaptureStatus { cudaStreamCaptureStatusNone };
inline constexpr unsigned cudaStreamNonBlocking = 1;
inline constexpr unsigned cudaEventDisableTiming = 2;

struct CUevent_st {};
using cudaEvent_t = CUevent_st*;

struct cudaDeviceProp {
  const char* name;
  int major, minor, multiProcessorCount;
  std::size_t sharedMemPerBlockOptin;
};

/// A stream carries its device's properties, so that devices with different limits can live side by side.
struct Stream {
  cudaDeviceProp properties;
  bool reversed;
};
using cudaStream_t = Stream*;

struct cudaLaunchConfig_t {
  dim3 gridDim, blockDim;
  std::size_t dynamicSmemBytes;
  cudaStream_t stream;
};

const char* cudaGetErrorString(cudaError_t error);
inline cudaError_t cudaGetLastError() { return cudaSuccess; }
cudaError_t cudaGetDeviceCount(int* count);
inline cudaError_t cudaGetDevice(int* device) {
  *device = 0;
  return cudaSuccess;
}
cudaError_t cudaDeviceSynchronize();
cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int device);
cudaError_t cudaMalloc(void** block, std::size_t bytes);
cudaError_t cudaFree(void* block);
cudaError_t cudaMemcpyAsync(void* to, const void* from, std::size_t bytes, cudaMemcpyKind kind, cudaStream_t stream);
cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned flags);
cudaError_t cudaStreamDestroy(cudaStream_t stream);
cudaError_t cudaStreamSynchronize(cudaStream_t stream);
inline cudaError_t cudaStreamIsCapturing(cudaStream_t /*stream*/, cudaStreamCaptureStatus* /*status*/) {
  return cudaSuccess;
}
cudaError_t cudaMallocHost(void** block, std::size_t bytes);
cudaError_t cudaFreeHost(void* block);
cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned flags);
cudaError_t cudaEventDestroy(cudaEvent_t event);
inline cudaError_t cudaEventRecord(cudaEvent_t /*event*/, cudaStream_t /*stream*/) { return cudaSuccess; }
cudaError_t cudaEventSynchronize(cudaEvent_t event);

cudaError_t allow_shared_memory(const void* kernel, int bytes);
cudaError_t run_grid(const cudaLaunchConfig_t& config, const void* kernel, const std::function<void()>& thread);

template <class Kernel>
cudaError_t cudaFuncSetAttribute(Kernel* kernel, cudaFuncAttribute /*attribute*/, int bytes) {
  return allow_shared_memory(reinterpret_cast<const void*>(kernel), bytes);
}

template <class Kernel>
cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessor(int* blocks, Kernel* /*kernel*/, int /*threads*/,
                                                          std::size_t /*shared_bytes*/) {
  *blocks = 1;
  return cudaSuccess;
}

template <class... Parameters, class... Arguments>
cudaError_t cudaLaunchKernelEx(const cudaLaunchConfig_t* config, void (*kernel)(Parameters...),
                               const Arguments&... arguments) {
  return run_grid(*config, reinterpret_cast<const void*>(kernel), [&] { kernel(arguments...); });
}

inline int nvtxRangePushA(const char* /*name*/) { return 0; }
inline int nvtxRangePop() { return 0; }

// cuBLAS.

inline constexpr int CUBLAS_VER_MAJOR = 0;
struct cublasContext {};
using cublasHandle_t = cublasContext*;
enum cublasStatus_t { CUBLAS_STATUS_SUCCESS, CUBLAS_STATUS_INVALID_VALUE };
enum cublasOperation_t { CUBLAS_OP_N, CUBLAS_OP_T };

template <class T>
using CublasGemm = cublasStatus_t(cublasHandle_t, cublasOperation_t, cublasOperation_t, int, int, int, const T*,
                                  const T*, int, const T*, int, const T*, T*, int);

cublasStatus_t cublasCreate_v2(cublasHandle_t* handle);
cublasStatus_t cublasDestroy_v2(cublasHandle_t handle);
cublasStatus_t cublasSetStream_v2(cublasHandle_t handle, cudaStream_t stream);
CublasGemm<float> cublasSgemm_v2;
CublasGemm<double> cublasDgemm_v2;

void* library_symbol(const char* library, int version, const char* name);

// In place of NVRTC, the host's compiler makes a shared library. An image is its bytes.

std::shared_future<std::string> compile_kernel(std::string source, int architecture);
void* load_kernel(const std::string& image, const char* name);

}  // namespace fusde::emulated

// NOLINTEND(readability-identifier-naming)
