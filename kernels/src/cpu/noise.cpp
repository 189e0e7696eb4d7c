#include "cpu/noise.hpp"

#include <algorithm>
#include <array>

#include "cpu/gemm.hpp"
#include "cpu/targets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/noise.cpp"
#include <hwy/foreach_target.h>

#include "cpu/simd-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace fusde::cpu::HWY_NAMESPACE {
namespace {

// Collects Philox blocks from any mix of paths and steps, so that one path fills the vectors as well as many do.
class DrawQueue {
 public:
  void add(const NoiseTerm& term, std::uint64_t path, Index block, Index normals, float* to) {
    seeds_[size_] = term.seed;
    blocks_[size_] = block;
    paths_[size_] = path;
    targets_[size_] = {to, term.scale, static_cast<int>(normals)};
    if (++size_ == kCapacity) flush();
  }

  void flush() {
    std::array<std::array<float, kCapacity>, 4> draws;
    for (int i = 0, end = static_cast<int>(padded(size_)); i < end; ++i) {
      const PhiloxWords words = philox(seeds_[i], blocks_[i], paths_[i]);
      draws[0][i] = static_cast<float>(static_cast<std::int32_t>(words[0] >> 1));
      draws[1][i] = static_cast<float>(static_cast<std::int32_t>(words[1]));
      draws[2][i] = static_cast<float>(static_cast<std::int32_t>(words[2] >> 1));
      draws[3][i] = static_cast<float>(static_cast<std::int32_t>(words[3]));
    }
    for (int word = 0; word < 4; word += 2) {
      for (Index i = 0; i < size_; i += kLanes) {
        const NormalPair pair = normal_pair(load(&draws[word][i]), load(&draws[word + 1][i]));
        store(&draws[word][i], pair.first);
        store(&draws[word + 1][i], pair.second);
      }
    }
    for (int i = 0; i < size_; ++i) {
      const Target target = targets_[i];
      for (int word = 0; word < 4; ++word) {
        if (word < target.normals) target.to[word] += target.scale * draws[word][i];
      }
    }
    size_ = 0;
  }

 private:
  static constexpr int kCapacity = 64;
  struct Target {
    float* to;
    float scale;
    int normals;
  };

  std::array<Seed, kCapacity> seeds_{};
  std::array<std::uint64_t, kCapacity> blocks_{};
  std::array<std::uint64_t, kCapacity> paths_{};
  std::array<Target, kCapacity> targets_{};
  int size_ = 0;
};

}  // namespace

void draw(NoiseView plan, std::uint64_t first_path, Index paths, Index channels, float* out) {
  const Index steps = plan.steps;
  std::fill_n(out, paths * steps * channels, 0.0F);
  DrawQueue queue;
  for (Index path = 0; path < paths; ++path) {
    for (Index step = 0; step < steps; ++step, out += channels) {
      for (Index term = plan.first(step); term < plan.first(step + 1); ++term) {
        for (Index channel = 0; channel < channels; channel += 4) {
          queue.add(plan.terms[term], first_path + path, channel / 4, channels - channel, out + channel);
        }
      }
    }
  }
  queue.flush();
}

}  // namespace fusde::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace fusde::cpu {

HWY_EXPORT(draw);

void draw_increments(NoiseView plan, std::uint64_t first_path, Index paths, Index channels, float* out) {
  HWY_DYNAMIC_DISPATCH(draw)(plan, first_path, paths, channels, out);
}

}  // namespace fusde::cpu
#endif
