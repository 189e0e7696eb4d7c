#pragma once

#include <array>

#include <platform.cuh>

namespace fusde::emulated::cub {

/// As in CUB, only thread 0 gets the sum, and the storage needs a barrier before it is used again.
template <class T, int kThreads>
class BlockReduce {
 public:
  using TempStorage = std::array<T, kThreads>;
  explicit BlockReduce(TempStorage& storage) : storage_(storage) {}

  T Sum(T value) {
    storage_[threadIdx.x] = value;
    __syncthreads();
    T sum = threadIdx.x == 0 ? 0 : NAN;
    for (const T term : storage_) sum += term;
    return sum;
  }

 private:
  TempStorage& storage_;
};

}  // namespace fusde::emulated::cub
