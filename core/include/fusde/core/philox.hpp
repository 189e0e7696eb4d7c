#pragma once

#include <array>
#include <cstdint>

#include <fusde/core/philox_block.hpp>

namespace fusde {

using Seed = std::uint64_t;
using PhiloxWords = std::array<std::uint32_t, 4>;

[[gnu::always_inline]] constexpr PhiloxWords philox(Seed key, std::uint64_t low, std::uint64_t high) {
  const PhiloxBlock block = philox_block(key, low, high);
  return {block.a, block.b, block.c, block.d};
}

/// The seed's `child`th independent seed. It uses a counter that no noise draw reaches.
constexpr Seed split_seed(Seed seed, std::uint64_t child) {
  const PhiloxWords words = philox(seed, std::uint64_t{1} << 32, child);
  return words[0] | std::uint64_t{words[1]} << 32;
}

/// The seed's `index`th uniform number in [0, 1), for choices made on the host.
constexpr double uniform_draw(Seed seed, std::uint64_t index) {
  return static_cast<double>(split_seed(seed, index) >> 11) * 0x1p-53;
}

/// Which of `count` choices that uniform number makes. `bounds` are the running totals of their shares.
constexpr std::int64_t weighted_draw(Seed seed, std::uint64_t index, const double* bounds, std::int64_t count) {
  const double draw = bounds[count - 1] * uniform_draw(seed, index);
  std::int64_t chosen = 0;
  while (chosen + 1 < count && bounds[chosen] <= draw) ++chosen;
  return chosen;
}

}  // namespace fusde
