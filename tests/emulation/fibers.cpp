// Runs a grid one block at a time, with a fiber for each thread. Warp-wide instructions follow the PTX manual's
// layouts.
#include <algorithm>
#include <array>
#include <map>
#include <mutex>
#include <utility>
#include <vector>

#include <boost/context/fiber.hpp>
#include <boost/context/pooled_fixedsize_stack.hpp>

#include <platform.cuh>

namespace fusde::emulated {
namespace {

using boost::context::fiber;

constexpr unsigned kLanes = 32;
constexpr std::size_t kStaticSharedLimit = std::size_t{48} * 1024;
constexpr std::size_t kGuardWords = 4096;
constexpr uint4 kPoison{~0U, ~0U, ~0U, ~0U};  // NaN, as floats and as bf16

struct Rendezvous {
  unsigned arrived = 0;
  unsigned round = 0;
};

struct Warp {
  Rendezvous rendezvous;
  std::array<std::array<unsigned, 6>, kLanes> inputs{};
  std::array<std::array<unsigned, 4>, kLanes> outputs{};
};

struct Thread {
  fiber own;
  fiber scheduler;
  const Rendezvous* waits_at = nullptr;
  unsigned waits_for_round = 0;

  bool runnable() const { return own && (waits_at == nullptr || waits_at->round != waits_for_round); }
};

struct ThreadBlock {
  std::vector<uint4> shared;
  Rendezvous barrier;
  std::vector<Warp> warps;
  std::vector<Thread> threads;
};

std::mutex one_grid_at_a_time;
std::map<const void*, std::size_t> allowed_shared_bytes;
ThreadBlock* running = nullptr;

// The last of `count` threads to arrive calls `complete`, and then all go on.
template <class Complete>
void meet(Rendezvous& rendezvous, unsigned count, const Complete& complete) {
  if (++rendezvous.arrived == count) {
    complete();
    rendezvous = {0, rendezvous.round + 1};
    return;
  }
  Thread& thread = running->threads[threadIdx.x];
  thread.waits_at = &rendezvous;
  thread.waits_for_round = rendezvous.round;
  thread.scheduler = std::move(thread.scheduler).resume();
}

template <class Instruction>
const std::array<unsigned, 4>& across_warp(const std::array<unsigned, 6>& operands, const Instruction& instruction) {
  const unsigned lane = threadIdx.x % kLanes;
  Warp& warp = running->warps[threadIdx.x / kLanes];
  warp.inputs[lane] = operands;
  meet(warp.rendezvous, kLanes, [&] { instruction(warp); });
  return warp.outputs[lane];
}

float half_of(unsigned pair, unsigned half) { return __uint_as_float(half == 0 ? pair << 16 : pair & 0xFFFF0000U); }

// A lane's pair of the transpose of the 8 x 8 block that is in input `word`.
unsigned transposed_pair(const Warp& warp, unsigned lane, unsigned word) {
  const auto element = [&](unsigned row) {
    return warp.inputs[4 * row + lane / 8][word] >> 16 * (lane / 4 % 2) & 0xFFFFU;
  };
  return element(2 * (lane % 4)) | element(2 * (lane % 4) + 1) << 16;
}

void multiply_fragments(Warp& warp) {
  std::array<std::array<float, 16>, 16> a{};
  std::array<std::array<float, 8>, 16> b{};
  for (unsigned lane = 0; lane < kLanes; ++lane) {
    const unsigned group = lane / 4;
    const unsigned pair = 2 * (lane % 4);
    for (unsigned half = 0; half < 2; ++half) {
      for (unsigned r = 0; r < 4; ++r)
        a[group + 8 * (r % 2)][pair + half + 8 * (r / 2)] = half_of(warp.inputs[lane][r], half);
      for (unsigned r = 0; r < 2; ++r) b[pair + half + 8 * r][group] = half_of(warp.inputs[lane][4 + r], half);
    }
  }
  for (unsigned row = 0; row < 16; ++row) {
    std::array<float, 8> sums{};
    for (unsigned k = 0; k < 16; ++k) {
      for (unsigned column = 0; column < 8; ++column) sums[column] += a[row][k] * b[k][column];
    }
    for (unsigned column = 0; column < 8; ++column) {
      warp.outputs[4 * (row % 8) + column / 2][2 * (row / 8) + column % 2] = __float_as_uint(sums[column]);
    }
  }
}

// Returns whether any of the warp's threads could move.
bool run_warp(ThreadBlock& block, unsigned warp, bool reversed) {
  bool moved = false;
  for (bool again = true; std::exchange(again, false);) {
    for (unsigned i = 0; i < kLanes; ++i) {
      const unsigned index = warp * kLanes + (reversed ? kLanes - 1 - i : i);
      Thread& thread = block.threads[index];
      if (!thread.runnable()) continue;
      threadIdx.x = index;
      thread.own = std::move(thread.own).resume();
      moved = again = true;
    }
  }
  return moved;
}

cudaError_t run_block(const cudaLaunchConfig_t& config, const std::function<void()>& kernel) {
  static boost::context::pooled_fixedsize_stack stacks(std::size_t{2} << 20);
  const std::size_t words = (config.dynamicSmemBytes + sizeof(uint4) - 1) / sizeof(uint4);
  const unsigned warps = blockDim.x / kLanes;
  ThreadBlock block{std::vector(words == 0 ? 0 : words + kGuardWords, kPoison),
                    {},
                    std::vector<Warp>(warps),
                    std::vector<Thread>(blockDim.x)};
  running = &block;
  for (Thread& thread : block.threads) {
    thread.own = fiber(std::allocator_arg, stacks, [&](fiber&& scheduler) {
      thread.scheduler = std::move(scheduler);
      kernel();
      return std::move(thread.scheduler);
    });
  }
  const bool reversed = config.stream->reversed;
  for (bool moved = true; std::exchange(moved, false);) {
    for (unsigned i = 0; i < warps; ++i) moved |= run_warp(block, reversed ? warps - 1 - i : i, reversed);
  }
  running = nullptr;
  if (std::ranges::any_of(block.threads, [](const Thread& thread) { return static_cast<bool>(thread.own); })) {
    return cudaErrorLaunchFailure;
  }
  const auto untouched = [](uint4 word) { return (word.x & word.y & word.z & word.w) == ~0U; };
  const auto guard = block.shared.begin() + static_cast<std::ptrdiff_t>(words);
  return std::all_of(guard, block.shared.end(), untouched) ? cudaSuccess : cudaErrorIllegalAddress;
}

}  // namespace

uint4* dynamic_shared() { return running->shared.data(); }

void __syncthreads() {
  meet(running->barrier, blockDim.x, [] {});
}

float __shfl_xor_sync(unsigned /*mask*/, float value, int lane_mask) {
  return __uint_as_float(across_warp({__float_as_uint(value)}, [&](Warp& warp) {
    for (unsigned lane = 0; lane < kLanes; ++lane) warp.outputs[lane][0] = warp.inputs[lane ^ lane_mask][0];
  })[0]);
}

unsigned pack_bf16(float first, float second) {
  const auto nearest_even = [](float x) {
    const unsigned bits = __float_as_uint(x);
    return std::isnan(x) ? 0x7FFFU : (bits + 0x7FFFU + (bits >> 16 & 1)) >> 16;
  };
  return nearest_even(first) | nearest_even(second) << 16;
}

void mma_bf16(float* sum, uint4 a, unsigned b0, unsigned b1) {
  const std::array<unsigned, 4>& products = across_warp({a.x, a.y, a.z, a.w, b0, b1}, multiply_fragments);
  for (int i = 0; i < 4; ++i) sum[i] += __uint_as_float(products[i]);
}

unsigned transpose_block(unsigned pair) {
  return across_warp({pair}, [](Warp& warp) {
    for (unsigned lane = 0; lane < kLanes; ++lane) warp.outputs[lane][0] = transposed_pair(warp, lane, 0);
  })[0];
}

uint4 load_blocks(const uint4* row, bool transposed) {
  const auto [x, y, z, w] = across_warp({row->x, row->y, row->z, row->w}, [&](Warp& warp) {
    Warp blocks;
    for (unsigned i = 0; i < 4 * kLanes; ++i) blocks.inputs[i % kLanes][i / kLanes] = warp.inputs[i / 4][i % 4];
    for (unsigned i = 0; i < 4 * kLanes; ++i)
      warp.outputs[i / 4][i % 4] = transposed ? transposed_pair(blocks, i / 4, i % 4) : blocks.inputs[i / 4][i % 4];
  });
  return {x, y, z, w};
}

cudaError_t allow_shared_memory(const void* kernel, int bytes) {
  const std::lock_guard lock(one_grid_at_a_time);
  allowed_shared_bytes[kernel] = bytes;
  return cudaSuccess;
}

cudaError_t run_grid(const cudaLaunchConfig_t& config, const void* kernel, const std::function<void()>& thread) {
  const std::lock_guard lock(one_grid_at_a_time);
  const std::size_t limit = std::min(config.stream->properties.sharedMemPerBlockOptin,
                                     allowed_shared_bytes.try_emplace(kernel, kStaticSharedLimit).first->second);
  const unsigned threads = config.blockDim.x;
  if (config.dynamicSmemBytes > limit || config.gridDim.x == 0 || config.gridDim.y == 0 || threads == 0 ||
      threads > 1024 || threads % kLanes != 0) {
    return cudaErrorInvalidValue;
  }
  gridDim = config.gridDim;
  blockDim = config.blockDim;
  for (blockIdx.y = 0; blockIdx.y < gridDim.y; ++blockIdx.y) {
    for (blockIdx.x = 0; blockIdx.x < gridDim.x; ++blockIdx.x) {
      if (const cudaError_t status = run_block(config, thread); status != cudaSuccess) return status;
    }
  }
  return cudaSuccess;
}

}  // namespace fusde::emulated
