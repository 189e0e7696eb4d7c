// cuRAND's own Philox, compiled for the host, against ours.
#define QUALIFIERS static __forceinline__ __host__ __device__
#include <curand_kernel.h>
#include <gtest/gtest.h>

#include <fusde/core/philox.hpp>

namespace fusde {

TEST(Philox, MatchesCurand) {
  for (Seed trial = 0; trial < 1000; ++trial) {
    const Seed seed = split_seed(trial, 0);
    const std::uint64_t path = split_seed(trial, 1) >> trial % 64;
    const std::uint64_t block = trial % 300;
    curandStatePhilox4_32_10_t state;
    curand_init(seed, path, 4 * block, &state);
    const uint4 words = curand4(&state);
    ASSERT_EQ(philox(seed, block, path), (PhiloxWords{words.x, words.y, words.z, words.w}));
  }
}

}  // namespace fusde
