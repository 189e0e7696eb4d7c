// NVRTC reads this header too, so it includes no standard one.
#pragma once

namespace fusde {

struct PhiloxBlock {
  unsigned a, b, c, d;
};

/// Philox4x32-10 (Salmon, Moraes, Dror and Shaw, 2011). The counter is `low` then `high`, least significant word
/// first, so this is cuRAND's `curand4` after `curand_init(key, high, 4 * low)`.
[[gnu::always_inline]] constexpr PhiloxBlock philox_block(unsigned long long key, unsigned long long low,
                                                          unsigned long long high) {
  auto key0 = static_cast<unsigned>(key);
  auto key1 = static_cast<unsigned>(key >> 32);
  PhiloxBlock block{static_cast<unsigned>(low), static_cast<unsigned>(low >> 32), static_cast<unsigned>(high),
                    static_cast<unsigned>(high >> 32)};
  for (int round = 0; round < 10; ++round) {
    const unsigned long long first = 0xD2511F53ULL * block.a;
    const unsigned long long second = 0xCD9E8D57ULL * block.c;
    block = {static_cast<unsigned>(second >> 32) ^ block.b ^ key0, static_cast<unsigned>(second),
             static_cast<unsigned>(first >> 32) ^ block.d ^ key1, static_cast<unsigned>(first)};
    key0 += 0x9E3779B9;
    key1 += 0xBB67AE85;
  }
  return block;
}

}  // namespace fusde
