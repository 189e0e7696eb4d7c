#include "cpu/noise.hpp"

#include <algorithm>
#include <array>
#include <utility>

#include "cpu/gemm.hpp"
#include "cpu/targets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/noise.cpp"
#include <hwy/foreach_target.h>

#include "cpu/simd-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace fusde::cpu::HWY_NAMESPACE {
namespace {

// `philox` on a vector of counters. Each word has a 64-bit lane, whose upper half the multiplications ignore.
HWY_INLINE void philox_lanes(const std::uint64_t* seeds, const std::uint64_t* lows, const std::uint64_t* highs,
                             std::array<std::uint32_t*, 4> words) {
  const hn::ScalableTag<std::uint64_t> wide;
  const hn::Rebind<std::uint32_t, decltype(wide)> narrow;
#if HWY_TARGET == HWY_SCALAR
  const PhiloxWords result = philox(*seeds, *lows, *highs);
  for (int i = 0; i < 4; ++i) hn::StoreU(hn::Set(narrow, result[i]), narrow, words[i]);
#else
  const hn::Repartition<std::uint32_t, decltype(wide)> halves;
  auto key0 = hn::LoadU(wide, seeds);
  auto key1 = hn::ShiftRight<32>(key0);
  auto a = hn::LoadU(wide, lows);
  auto b = hn::ShiftRight<32>(a);
  auto c = hn::LoadU(wide, highs);
  auto d = hn::ShiftRight<32>(c);
  for (int round = 0; round < 10; ++round) {
    const auto first = hn::MulEven(hn::BitCast(halves, a), hn::Set(halves, 0xD2511F53));
    const auto second = hn::MulEven(hn::BitCast(halves, c), hn::Set(halves, 0xCD9E8D57));
    a = hn::Xor(hn::ShiftRight<32>(second), hn::Xor(b, key0));
    c = hn::Xor(hn::ShiftRight<32>(first), hn::Xor(d, key1));
    b = second;
    d = first;
    key0 = hn::Add(key0, hn::Set(wide, 0x9E3779B9));
    key1 = hn::Add(key1, hn::Set(wide, 0xBB67AE85));
  }
  hn::StoreU(hn::TruncateTo(narrow, a), narrow, words[0]);
  hn::StoreU(hn::TruncateTo(narrow, b), narrow, words[1]);
  hn::StoreU(hn::TruncateTo(narrow, c), narrow, words[2]);
  hn::StoreU(hn::TruncateTo(narrow, d), narrow, words[3]);
#endif
}

// The normals of two Philox words.
HWY_INLINE NormalPair normals_of(const std::uint32_t* radial, const std::uint32_t* angular) {
  const hn::RebindToUnsigned<Floats> bits;
  const hn::RebindToSigned<Floats> integers;
  return normal_pair(hn::ConvertTo(Floats(), hn::BitCast(integers, hn::ShiftRight<1>(hn::LoadU(bits, radial)))),
                     hn::ConvertTo(Floats(), hn::BitCast(integers, hn::LoadU(bits, angular))));
}

// Collects Philox blocks from any mix of paths and steps, so that one path fills the vectors as well as many do.
class DrawQueue {
 public:
  explicit DrawQueue(Index channels) : channels_(channels) {}

  // One block of one term, for `count` paths whose rows are `stride` apart.
  HWY_INLINE void add(NoiseTerm term, Index block, std::uint64_t first_path, Index count, float* to, Index stride) {
    for (Index done = 0; done < count;) {
      const Index first = size_;
      const Index length = std::min(count - done, kCapacity - first);
      for (Index i = 0; i < length; ++i) {
        seeds_[first + i] = term.seed;
        blocks_[first + i] = block;
        paths_[first + i] = first_path + done + i;
        scales_[first + i] = term.scale;
        targets_[first + i] = to + (done + i) * stride;
      }
      done += length;
      size_ += length;
      if (size_ == kCapacity) flush();
    }
  }

  void flush() {
    const Index size = std::exchange(size_, 0);
    std::array<std::array<std::uint32_t, kCapacity>, 4> words;
    for (Index i = 0; i < padded(size); i += static_cast<Index>(hn::Lanes(hn::ScalableTag<std::uint64_t>()))) {
      philox_lanes(&seeds_[i], &blocks_[i], &paths_[i], {&words[0][i], &words[1][i], &words[2][i], &words[3][i]});
    }
    std::array<std::array<float, kCapacity>, 4> draws;
    for (int word = 0; word < std::min<Index>(4, channels_); word += 2) {
      for (Index i = 0; i < size; i += kLanes) {
        const NormalPair pair = normals_of(&words[word][i], &words[word + 1][i]);
        store(&draws[word][i], load(&scales_[i]) * pair.first);
        store(&draws[word + 1][i], load(&scales_[i]) * pair.second);
      }
    }
    for (Index i = 0; i < size; ++i) {
      const Index normals = channels_ - 4 * static_cast<Index>(blocks_[i]);
      float* to = targets_[i];
      if (normals >= 4) {
        for (int word = 0; word < 4; ++word) to[word] += draws[word][i];
        continue;
      }
      for (int word = 0; word < 3 && word < normals; ++word) to[word] += draws[word][i];
    }
  }

 private:
  static constexpr Index kCapacity = 64;

  Index channels_;
  Index size_ = 0;
  std::array<Seed, kCapacity> seeds_{};
  std::array<std::uint64_t, kCapacity> blocks_{};
  std::array<std::uint64_t, kCapacity> paths_{};
  std::array<float, kCapacity> scales_{};
  std::array<float*, kCapacity> targets_;
};

}  // namespace

void draw(NoiseView plan, std::uint64_t first_path, Index paths, Index channels, float* out) {
  const Index steps = plan.steps;
  std::fill_n(out, paths * steps * channels, 0.0F);
  DrawQueue queue(channels);
  // Few enough paths at a time for their rows to stay in the cache from one step to the next.
  constexpr Index kGroup = 64;
  for (Index path = 0; path < paths; path += kGroup) {
    for (Index step = 0; step < steps; ++step) {
      for (Index term = plan.first(step); term < plan.first(step + 1); ++term) {
        for (Index channel = 0; channel < channels; channel += 4) {
          queue.add(plan.terms[term], channel / 4, first_path + path, std::min(kGroup, paths - path),
                    out + (path * steps + step) * channels + channel, steps * channels);
        }
      }
    }
  }
  queue.flush();
}

void draw_tile(NoiseView plan, Index step, std::uint64_t first_path, int paths, int width, int channels, float* out) {
  constexpr auto kWideLanes = static_cast<int>(hn::MaxLanes(hn::ScalableTag<std::uint64_t>()));
  std::array<std::uint64_t, kMostTilePaths> indices;
  for (int i = 0; i < width; ++i) indices[i] = first_path + std::min(i, paths - 1);
  std::fill_n(out, channels * width, 0.0F);
  for (Index index = plan.first(step); index < plan.first(step + 1); ++index) {
    const NoiseTerm term = plan.terms[index];
    for (int channel = 0; channel < channels; channel += 4) {
      std::array<std::array<std::uint64_t, kWideLanes>, 2> keys;
      keys[0].fill(term.seed);
      keys[1].fill(channel / 4);
      std::array<std::array<std::uint32_t, kMostTilePaths>, 4> words;
      for (int i = 0; i < width; i += kWideLanes)
        philox_lanes(keys[0].data(), keys[1].data(), &indices[i],
                     {&words[0][i], &words[1][i], &words[2][i], &words[3][i]});
      for (int word = 0; word < std::min(4, channels - channel); word += 2) {
        for (int i = 0; i < width; i += kLanes) {
          const NormalPair pair = normals_of(&words[word][i], &words[word + 1][i]);
          float* to = out + (channel + word) * width + i;
          store(to, load(to) + term.scale * pair.first);
          if (channel + word + 1 < channels) store(to + width, load(to + width) + term.scale * pair.second);
        }
      }
    }
  }
}

}  // namespace fusde::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace fusde::cpu {

HWY_EXPORT(draw);
HWY_EXPORT(draw_tile);

void draw_rows(NoiseView plan, Index step, std::uint64_t first_path, int paths, int width, int channels, float* out) {
  HWY_DYNAMIC_DISPATCH(draw_tile)(plan, step, first_path, paths, width, channels, out);
}

void draw_increments(NoiseView plan, std::uint64_t first_path, Index paths, Index channels, float* out) {
  HWY_DYNAMIC_DISPATCH(draw)(plan, first_path, paths, channels, out);
}

}  // namespace fusde::cpu
#endif
