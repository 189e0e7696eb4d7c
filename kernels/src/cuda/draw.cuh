// NVRTC reads this header too.
#pragma once

#include <fusde/core/philox_block.hpp>
#include <fusde/kernels/noise_term.hpp>

#include "cuda/numbers.cuh"

namespace fusde::FUSDE_CUDA_NAMESPACE {

/// A NoisePlan as kernels see it.
struct NoiseSource {
  const NoiseTerm* terms;
  const long long* first_term;
  long long steps;
  unsigned long long first_path;
  const unsigned long long* path_offset;  ///< Null for zero.

  /// Calls `write(channel, increment)` for the channels of one Philox block, which are four.
  template <class Write>
  FUSDE_FORMULA void draw(long long path, long long step, int block, int channels, const Write& write) const {
    const unsigned long long drawn = first_path + path + (path_offset != nullptr ? *path_offset : 0);
    float sums[4]{};
    for (long long index = first_term[step]; index < first_term[step + 1]; ++index) {
      const NoiseTerm term = terms[index];
      const PhiloxBlock words = philox_block(term.seed, block, drawn);
      const NormalPair low = normals(words.a, words.b);
      const NormalPair high = normals(words.c, words.d);
      sums[0] += term.scale * low.first;
      sums[1] += term.scale * low.second;
      sums[2] += term.scale * high.first;
      sums[3] += term.scale * high.second;
    }
#pragma unroll
    for (int word = 0; word < 4; ++word) {
      if (4 * block + word < channels) write(4 * block + word, sums[word]);
    }
  }

  static FUSDE_FORMULA NormalPair normals(unsigned radial, unsigned angular) {
    return normal_pair(static_cast<float>(radial >> 1), static_cast<float>(static_cast<int>(angular)));
  }
};

}  // namespace fusde::FUSDE_CUDA_NAMESPACE
