// Everything that the CUDA sources take from the toolkit or the hardware. tests/emulation has a host twin of this
// header, against which the same sources compile as plain C++.
#pragma once

#ifndef __CUDACC_RTC__
#include <cublas_v2.h>
#include <cuda_runtime.h>
#include <nvtx3/nvToolsExt.h>
#endif
#include <curand_kernel.h>

#define FUSDE_CUDA_NAMESPACE cuda

namespace fusde::cuda {

inline constexpr const char* kDeviceName = "cuda";

__device__ __forceinline__ uint4* dynamic_shared() {
  extern __shared__ uint4 memory[];
  return memory;
}

// These two flush denormals. The intrinsics spend more instructions on handling those than on the function.

__device__ __forceinline__ float fast_exp2(float x) {
  float result;
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(result) : "f"(x));
  return result;
}

__device__ __forceinline__ float fast_reciprocal(float x) {
  float result;
  asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(result) : "f"(x));
  return result;
}

/// Tells the compiler that a value is the same across the warp, so that branches on it need no reconvergence.
__device__ __forceinline__ int warp_uniform(int value) { return __shfl_sync(~0U, value, 0); }

/// Rounds two floats to bf16; `first` takes the low half.
__device__ __forceinline__ unsigned pack_bf16(float first, float second) {
  unsigned packed;
  asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(packed) : "f"(second), "f"(first));
  return packed;
}

/// sum (16 x 8) += a (16 x 16) b (16 x 8), across the warp.
__device__ __forceinline__ void mma_bf16(float* sum, uint4 a, unsigned b0, unsigned b1) {
  asm volatile(
      "mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
      : "+f"(sum[0]), "+f"(sum[1]), "+f"(sum[2]), "+f"(sum[3])
      : "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w), "r"(b0), "r"(b1));
}

/// The address of a cuBLAS function. The library is large and slow to load, so it is opened on first use: a process
/// that never multiplies on a GPU does not need it.
void* cublas_symbol(const char* name);

}  // namespace fusde::cuda
