#pragma once

#include <array>
#include <cstdint>

namespace fusde {

using Seed = std::uint64_t;
using PhiloxWords = std::array<std::uint32_t, 4>;

/// Philox4x32-10 (Salmon, Moraes, Dror and Shaw, 2011). The counter is `low` then `high`, least significant word
/// first, so this is cuRAND's `curand4` after `curand_init(key, high, 4 * low)`.
[[gnu::always_inline]] constexpr PhiloxWords philox(Seed key, std::uint64_t low, std::uint64_t high) {
  auto key0 = static_cast<std::uint32_t>(key);
  auto key1 = static_cast<std::uint32_t>(key >> 32);
  auto a = static_cast<std::uint32_t>(low);
  auto b = static_cast<std::uint32_t>(low >> 32);
  auto c = static_cast<std::uint32_t>(high);
  auto d = static_cast<std::uint32_t>(high >> 32);
  for (int round = 0; round < 10; ++round) {
    const std::uint64_t first = std::uint64_t{0xD2511F53} * a;
    const std::uint64_t second = std::uint64_t{0xCD9E8D57} * c;
    a = static_cast<std::uint32_t>(second >> 32) ^ b ^ key0;
    b = static_cast<std::uint32_t>(second);
    c = static_cast<std::uint32_t>(first >> 32) ^ d ^ key1;
    d = static_cast<std::uint32_t>(first);
    key0 += 0x9E3779B9;
    key1 += 0xBB67AE85;
  }
  return {a, b, c, d};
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
