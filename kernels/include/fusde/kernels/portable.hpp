#pragma once

#ifdef __CUDACC__
#define FUSDE_PORTABLE __host__ __device__ __forceinline__
#else
#define FUSDE_PORTABLE [[gnu::always_inline]] inline
#endif

namespace fusde {

template <class Integer>
FUSDE_PORTABLE constexpr Integer ceil_div(Integer count, Integer size) {
  return (count + size - 1) / size;
}

}  // namespace fusde
