// Everything that the CUDA sources take from the toolkit or the hardware. tests/emulation has a host twin of this
// header, against which the same sources compile as plain C++.
#pragma once

#ifndef __CUDACC_RTC__
#include <future>
#include <string>

#include <cublas_v2.h>
#include <cuda_runtime.h>
#include <nvtx3/nvToolsExt.h>
#endif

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

__device__ __forceinline__ float maximum_or_nan(float a, float b) {
  float result;
  asm("max.NaN.f32 %0, %1, %2;" : "=f"(result) : "f"(a), "f"(b));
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
  asm("mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
      : "+f"(sum[0]), "+f"(sum[1]), "+f"(sum[2]), "+f"(sum[3])
      : "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w), "r"(b0), "r"(b1));
}

/// Transposes an 8 x 8 block of bf16, of which each lane has a pair.
__device__ __forceinline__ unsigned transpose_block(unsigned pair) {
  unsigned result;
  asm("movmatrix.sync.aligned.m8n8.trans.b16 %0, %1;" : "=r"(result) : "r"(pair));
  return result;
}

/// Reads four such blocks from shared memory that no longer changes. Lane 8 b + r gives the address of row r of block
/// b.
template <bool kTransposed>
__device__ __forceinline__ uint4 load_blocks(const uint4* row) {
  const auto address = static_cast<unsigned>(__cvta_generic_to_shared(row));
  uint4 blocks;
  if constexpr (kTransposed) {
    asm("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0,%1,%2,%3}, [%4];"
        : "=r"(blocks.x), "=r"(blocks.y), "=r"(blocks.z), "=r"(blocks.w)
        : "r"(address));
  } else {
    asm("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0,%1,%2,%3}, [%4];"
        : "=r"(blocks.x), "=r"(blocks.y), "=r"(blocks.z), "=r"(blocks.w)
        : "r"(address));
  }
  return blocks;
}

/// The same number, but whatever is computed from it stays after this point.
__device__ __forceinline__ int opaque(int value) {
  asm volatile("" : "+r"(value));
  return value;
}

/// Into the second-level cache.
__device__ __forceinline__ void prefetch(const float* address) {
  asm volatile("prefetch.global.L2 [%0];" : : "l"(__cvta_generic_to_global(address)));
}

/// Adds to the device's memory without waiting for it.
__device__ __forceinline__ void add_to_memory(float* sum, float term) {
  asm volatile("red.global.add.f32 [%0], %1;" : : "l"(__cvta_generic_to_global(sum)), "f"(term));
}

__device__ __forceinline__ void add_to_memory(float* sums, const float (&terms)[4]) {
#if __CUDA_ARCH__ >= 900 && (__CUDACC_VER_MAJOR__ > 12 || __CUDACC_VER_MINOR__ >= 1)
  asm volatile("red.global.add.v4.f32 [%0], {%1,%2,%3,%4};"
               :
               : "l"(__cvta_generic_to_global(sums)), "f"(terms[0]), "f"(terms[1]), "f"(terms[2]), "f"(terms[3]));
#else
  for (int i = 0; i < 4; ++i) add_to_memory(sums + i, terms[i]);
#endif
}

#ifndef __CUDACC_RTC__

/// The address of a function in one of the toolkit's libraries. They are large and slow to load, so each is opened on
/// first use: a process that never multiplies on a GPU does not need cuBLAS.
void* library_symbol(const char* library, int version, const char* name);

/// Starts to compile a source that includes the interpreter's headers, for sm_`architecture`. It gives machine code, or
/// throws DeviceError.
std::shared_future<std::string> compile_kernel(std::string source, int architecture);
/// A kernel of that code, for the runtime's calls that take a kernel's address.
void* load_kernel(const std::string& image, const char* name);

#endif

}  // namespace fusde::cuda
