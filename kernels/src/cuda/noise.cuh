#pragma once

#include <array>
#include <cstdint>

#include <fusde/core/device.hpp>
#include <fusde/kernels/noise_plan.hpp>

#include "cuda/numbers.cuh"

namespace fusde::FUSDE_CUDA_NAMESPACE {

/// A NoisePlan as kernels see it.
struct NoiseSource {
  const NoiseTerm* terms;
  const Index* first_term;
  std::uint64_t first_path;
  const std::uint64_t* path_offset;  ///< Null for zero.

  /// Writes the increments of one Philox block, which is four channels, into a step's row of `channels` numbers.
  template <class T>
  __device__ void draw(Index path, Index step, int block, int channels, T* row) const {
    const std::uint64_t drawn = first_path + path + (path_offset != nullptr ? *path_offset : 0);
    std::array<float, 4> sums{};
    for (Index index = first_term[step]; index < first_term[step + 1]; ++index) {
      const NoiseTerm term = terms[index];
      curandStatePhilox4_32_10_t state;
      curand_init(term.seed, drawn, 4ULL * block, &state);
      const uint4 words = curand4(&state);
      const NormalPair low = normals(words.x, words.y);
      const NormalPair high = normals(words.z, words.w);
      sums = {sums[0] + term.scale * low.first, sums[1] + term.scale * low.second, sums[2] + term.scale * high.first,
              sums[3] + term.scale * high.second};
    }
#pragma unroll
    for (int word = 0; word < 4; ++word) {
      if (4 * block + word < channels) row[4 * block + word] = sums[word];
    }
  }

  static __device__ NormalPair normals(unsigned radial, unsigned angular) {
    return normal_pair(static_cast<float>(radial >> 1), static_cast<float>(static_cast<int>(angular)));
  }
};

class UploadedNoise {
 public:
  UploadedNoise() = default;
  UploadedNoise(Device& device, const NoisePlan& plan)
      : terms_(Buffer::copy_of<NoiseTerm>(device, plan.terms)),
        first_term_(Buffer::copy_of<Index>(device, plan.first_term)) {}

  NoiseSource source(std::uint64_t first_path, const std::uint64_t* path_offset) const {
    return {terms_.as<NoiseTerm>(), first_term_.as<Index>(), first_path, path_offset};
  }

 private:
  Buffer terms_;
  Buffer first_term_;
};

}  // namespace fusde::FUSDE_CUDA_NAMESPACE
