// 16 x 16 tiles, each spread over the registers of one warp.
//
// Lane 4 g + t holds eight elements, in four pairs of neighbouring columns:
//
//                  columns 2t, 2t+1     columns 2t+8, 2t+9
//     row g           0, 1  (x)             4, 5  (z)
//     row g + 8       2, 3  (y)             6, 7  (w)
//
// This is the layout of mma.m16n8k16's A operand (x, y, z, w) and of two of its accumulators side by side, so a
// layer's output is the next layer's input with no exchange between lanes. Rows 0-7 (x, z) and 8-15 (y, w) are also the
// B operands for the tile's transpose.
//
// In memory a tile is one slot of 1 KiB: two rows of 32 uint4, of which a lane touches only its own column. Accesses
// are therefore coalesced and free of bank conflicts, and a warp needs no barrier to read back what it wrote.
#pragma once

#include <array>

#include "cuda/numbers.cuh"

namespace fusde::FUSDE_CUDA_NAMESPACE {

inline constexpr int kTile = 16;
inline constexpr int kWarpSize = 32;
inline constexpr int kElements = 8;

struct Slot {
  std::array<std::array<uint4, kWarpSize>, 2> halves;
};

FUSDE_FORMULA int lane() { return static_cast<int>(threadIdx.x) % kWarpSize; }
FUSDE_FORMULA int row_of(int element) { return lane() / 4 + 8 * (element / 2 % 2); }
FUSDE_FORMULA int column_of(int element) { return 2 * (lane() % 4) + element % 2 + 8 * (element / 4); }

template <class Number>
using Values = std::array<Number, kElements>;

FUSDE_FORMULA float& part(Real& x, int /*plane*/) { return x; }
FUSDE_FORMULA float& part(Dual& x, int plane) { return plane == 0 ? x.value : x.tangent; }

/// A tile as two bf16 halves, whose sum keeps 16 bits of each float and all of its range.
struct Split {
  uint4 high;
  uint4 low;
};

/// A dual tile takes two consecutive slots: values, then tangents.
template <class Number>
using Operand = std::array<Split, kPlanes<Number>>;

FUSDE_FORMULA void split_pair(float first, float second, unsigned& high, unsigned& low) {
  high = pack_bf16(first, second);
  low = pack_bf16(first - __uint_as_float(high << 16), second - __uint_as_float(high & 0xFFFF0000U));
}

template <class Number>
FUSDE_FORMULA Operand<Number> split(Values<Number> v) {
  Operand<Number> result;
#pragma unroll
  for (int p = 0; p < kPlanes<Number>; ++p) {
    split_pair(part(v[0], p), part(v[1], p), result[p].high.x, result[p].low.x);
    split_pair(part(v[2], p), part(v[3], p), result[p].high.y, result[p].low.y);
    split_pair(part(v[4], p), part(v[5], p), result[p].high.z, result[p].low.z);
    split_pair(part(v[6], p), part(v[7], p), result[p].high.w, result[p].low.w);
  }
  return result;
}

/// Transposes each quarter, and swaps the two off the diagonal.
FUSDE_FORMULA uint4 transposed(uint4 tile) {
  return {transpose_8x8(tile.x), transpose_8x8(tile.z), transpose_8x8(tile.y), transpose_8x8(tile.w)};
}
FUSDE_FORMULA Split transposed(Split tile) { return {transposed(tile.high), transposed(tile.low)}; }

FUSDE_FORMULA Split load_split(const Slot& slot) { return {slot.halves[0][lane()], slot.halves[1][lane()]}; }

template <class Number>
FUSDE_FORMULA Operand<Number> load_operand(const Slot* slots) {
  Operand<Number> result;
#pragma unroll
  for (int p = 0; p < kPlanes<Number>; ++p) result[p] = load_split(slots[p]);
  return result;
}

template <std::size_t kCount>
FUSDE_FORMULA void store_operand(Slot* slots, const std::array<Split, kCount>& operand) {
#pragma unroll
  for (std::size_t p = 0; p < kCount; ++p) {
    slots[p].halves[0][lane()] = operand[p].high;
    slots[p].halves[1][lane()] = operand[p].low;
  }
}

template <class Number>
FUSDE_FORMULA Values<Number> load_values(const Slot* slots) {
  Values<Number> v;
#pragma unroll
  for (int p = 0; p < kPlanes<Number>; ++p) {
#pragma unroll
    for (int first = 0; first < kElements; first += 4) {
      const uint4 bits = slots[p].halves[first / 4][lane()];
      part(v[first], p) = __uint_as_float(bits.x);
      part(v[first + 1], p) = __uint_as_float(bits.y);
      part(v[first + 2], p) = __uint_as_float(bits.z);
      part(v[first + 3], p) = __uint_as_float(bits.w);
    }
  }
  return v;
}

template <class Number>
FUSDE_FORMULA void store_values(Slot* slots, Values<Number> v) {
#pragma unroll
  for (int p = 0; p < kPlanes<Number>; ++p) {
#pragma unroll
    for (int first = 0; first < kElements; first += 4) {
      slots[p].halves[first / 4][lane()] = {__float_as_uint(part(v[first], p)), __float_as_uint(part(v[first + 1], p)),
                                            __float_as_uint(part(v[first + 2], p)),
                                            __float_as_uint(part(v[first + 3], p))};
    }
  }
}

/// A sum of products of split tiles. The low x low product is dropped. The two small products have their own
/// accumulator, which keeps their bits and doubles the chains of dependent instructions in flight.
template <class Number>
class ProductSum {
 public:
  /// Adds `a b^T` to one plane.
  FUSDE_FORMULA void add(int plane, Split a, Split b) {
    add_halves(large_[plane], a.high, b.high);
    add_halves(small_[plane], a.high, b.low);
    add_halves(small_[plane], a.low, b.high);
  }

  FUSDE_FORMULA void add(const Operand<Number>& a, Split b) {
#pragma unroll
    for (int p = 0; p < kPlanes<Number>; ++p) add(p, a[p], b);
  }

  /// The high halves alone: a third of the work, and eight bits of each operand.
  FUSDE_FORMULA void add_coarsely(const Operand<Number>& a, Split b) {
#pragma unroll
    for (int p = 0; p < kPlanes<Number>; ++p) add_halves(large_[p], a[p].high, b.high);
  }

  FUSDE_FORMULA Values<Number> plus(Values<Number> v) const {
#pragma unroll
    for (int p = 0; p < kPlanes<Number>; ++p) {
#pragma unroll
      for (int e = 0; e < kElements; ++e) part(v[e], p) += large_[p][e] + small_[p][e];
    }
    return v;
  }

 private:
  static FUSDE_FORMULA void add_halves(Values<float>& sum, uint4 a, uint4 b) {
    mma_bf16(sum.data(), a, b.x, b.z);
    mma_bf16(sum.data() + 4, a, b.y, b.w);
  }

  std::array<Values<float>, kPlanes<Number>> large_{};
  std::array<Values<float>, kPlanes<Number>> small_{};
};

}  // namespace fusde::FUSDE_CUDA_NAMESPACE
