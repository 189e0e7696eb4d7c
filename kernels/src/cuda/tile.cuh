// How a warp's registers hold numbers for the tensor cores. NVRTC reads this header too.
//
// Of a register's 8 rows and 16 paths, lane 4 g + t has
//
//                   row 2t    row 2t + 1
//     path g          0           1
//     path g + 8      2           3
//
// This is mma.m16n8k16's accumulator, so a layer's outputs stay where elementwise ops want them. As bf16 pairs it is
// also half of the A operand, so two warps' rows make a split tile: 32 uint4 of high halves and then 32 of low, of
// which a lane touches only its own.
//
// A fragment of weights is the B operand for 8 rows and 16 columns, as four 8 x 8 blocks: the high halves of the left
// and right columns, and then the low. In the device's memory a lane's four words lie together. In shared memory each
// block lies whole, which ldmatrix can read either way round.
#pragma once

#include "cuda/numbers.cuh"
#include "warp/instruction.hpp"

namespace fusde::FUSDE_CUDA_NAMESPACE {

inline constexpr int kTileFloats = kTile * kTile;

struct alignas(16) Quad {
  float at[4];
};

/// One row of paths g and g + 8, which lie side by side in working memory and in checkpoints.
struct alignas(8) Pair {
  float at[2];
};

/// Floats as two bf16 halves, whose sum keeps 16 bits of each and all of its range.
struct SplitQuad {
  uint2 high;
  uint2 low;
};

struct SplitTile {
  uint4 high;
  uint4 low;
};

FUSDE_FORMULA int lane() { return static_cast<int>(threadIdx.x % kWarpSize); }
FUSDE_FORMULA int lane_group() { return static_cast<int>(threadIdx.x % kWarpSize / 4); }
FUSDE_FORMULA int lane_in_group() { return static_cast<int>(threadIdx.x % 4); }

FUSDE_FORMULA void split_pair(float first, float second, unsigned& high, unsigned& low) {
  high = pack_bf16(first, second);
  low = pack_bf16(first - __uint_as_float(high << 16), second - __uint_as_float(high & 0xFFFF0000U));
}

FUSDE_FORMULA SplitQuad split(Quad x) {
  SplitQuad halves{};
  split_pair(x.at[0], x.at[1], halves.high.x, halves.low.x);
  split_pair(x.at[2], x.at[3], halves.high.y, halves.low.y);
  return halves;
}

/// With the paths, and not the rows, along the pairs: an operand of a sum over the paths.
FUSDE_FORMULA SplitQuad transposed(SplitQuad x) {
  return {{transpose_block(x.high.x), transpose_block(x.high.y)}, {transpose_block(x.low.x), transpose_block(x.low.y)}};
}

/// A sum of products of split operands, without the product of the low halves. Each product has its own accumulator,
/// which keeps the small ones' bits and triples the chains of dependent instructions in flight.
class ProductSum {
 public:
  /// Coarsely is with the high halves alone: a third of the work, and eight bits.
  FUSDE_FORMULA void add(SplitTile x, uint4 weights, bool coarsely) {
    mma_bf16(large_.at, x.high, weights.x, weights.y);
    if (coarsely) return;
    mma_bf16(small_[0].at, x.high, weights.z, weights.w);
    mma_bf16(small_[1].at, x.low, weights.x, weights.y);
  }

  FUSDE_FORMULA float operator[](int i) const { return large_.at[i] + (small_[0].at[i] + small_[1].at[i]); }

 private:
  Quad large_{};
  Quad small_[2]{};
};

/// The sum over the paths of two transposed operands. Its quad has 16 rows of `x` where a register has paths.
FUSDE_FORMULA Quad outer_product(SplitTile x, SplitQuad u) {
  Quad sum{};
  mma_bf16(sum.at, x.low, u.high.x, u.high.y);
  mma_bf16(sum.at, x.high, u.low.x, u.low.y);
  mma_bf16(sum.at, x.high, u.high.x, u.high.y);
  return sum;
}

}  // namespace fusde::FUSDE_CUDA_NAMESPACE
