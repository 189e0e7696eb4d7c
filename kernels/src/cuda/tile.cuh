// 16 x 16 tiles, each spread over the registers of one warp. NVRTC reads this header too.
//
// Lane 4 g + t holds eight elements, in four pairs of neighbouring columns:
//
//                  columns 2t, 2t+1     columns 2t+8, 2t+9
//     row g           0, 1  (x)             4, 5  (z)
//     row g + 8       2, 3  (y)             6, 7  (w)
//
// This is the layout of mma.m16n8k16's A operand (x, y, z, w) and of two of its accumulators side by side. Rows 0-7
// (x, z) and 8-15 (y, w) are also the B operands for the tile's transpose.
//
// In memory a tile is one slot of 1 KiB: two rows of 32 uint4, of which a lane touches only its own column. Accesses
// are therefore coalesced and free of bank conflicts.
#pragma once

#include "cuda/numbers.cuh"

namespace fusde::FUSDE_CUDA_NAMESPACE {

inline constexpr int kTile = 16;
inline constexpr int kWarpSize = 32;
inline constexpr int kElements = 8;
inline constexpr int kSlotFloats = kTile * kTile;

struct Slot {
  uint4 halves[2][kWarpSize];
};

struct Values {
  float at[kElements];
};

/// A tile as two bf16 halves, whose sum keeps 16 bits of each float and all of its range.
struct Split {
  uint4 high;
  uint4 low;
};

FUSDE_FORMULA int lane() { return static_cast<int>(threadIdx.x) % kWarpSize; }
FUSDE_FORMULA int row_of(int element) { return lane() / 4 + 8 * (element / 2 % 2); }
FUSDE_FORMULA int column_of(int element) { return 2 * (lane() % 4) + element % 2 + 8 * (element / 4); }

FUSDE_FORMULA void split_pair(float first, float second, unsigned& high, unsigned& low) {
  high = pack_bf16(first, second);
  low = pack_bf16(first - __uint_as_float(high << 16), second - __uint_as_float(high & 0xFFFF0000U));
}

/// The tile whose elements are `element(row, column)`.
template <class Element>
FUSDE_FORMULA Split split(const Element& element) {
  Values v;
#pragma unroll
  for (int e = 0; e < kElements; ++e) v.at[e] = element(row_of(e), column_of(e));
  Split tile;
  split_pair(v.at[0], v.at[1], tile.high.x, tile.low.x);
  split_pair(v.at[2], v.at[3], tile.high.y, tile.low.y);
  split_pair(v.at[4], v.at[5], tile.high.z, tile.low.z);
  split_pair(v.at[6], v.at[7], tile.high.w, tile.low.w);
  return tile;
}

/// A B operand must be in neighbouring registers, so tiles that will be one are stored as (x, z, y, w).
FUSDE_FORMULA uint4 as_right(uint4 tile) { return {tile.x, tile.z, tile.y, tile.w}; }
FUSDE_FORMULA Split as_right(Split tile) { return {as_right(tile.high), as_right(tile.low)}; }

FUSDE_FORMULA Split load_split(const Slot& slot) { return {slot.halves[0][lane()], slot.halves[1][lane()]}; }

FUSDE_FORMULA void store_split(Slot& slot, Split tile) {
  slot.halves[0][lane()] = tile.high;
  slot.halves[1][lane()] = tile.low;
}

/// A sum of products of split tiles. The two small products have their own accumulator, which keeps their bits and
/// doubles the chains of dependent instructions in flight. The low x low product is dropped.
class ProductSum {
 public:
  /// Adds `a b^T`, where `b` is `as_right`. Coarsely is with the high halves alone: a third of the work, and eight
  /// bits.
  FUSDE_FORMULA void add(Split a, Split b, bool coarsely = false) {
    add_product(large_, a.high, b.high);
    if (coarsely) return;
    add_product(small_, a.high, b.low);
    add_product(small_, a.low, b.high);
  }

  FUSDE_FORMULA float operator[](int element) const { return large_.at[element] + small_.at[element]; }

 private:
  static FUSDE_FORMULA void add_product(Values& sum, uint4 a, uint4 b) {
    mma_bf16(sum.at, a, b.x, b.y);
    mma_bf16(sum.at + 4, a, b.z, b.w);
  }

  Values large_{};
  Values small_{};
};

}  // namespace fusde::FUSDE_CUDA_NAMESPACE
