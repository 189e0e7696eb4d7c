// What the GPU's interpreter runs. NVRTC reads this header too, so it includes no standard one.
//
// A block carries 16 paths. A register holds 8 rows (Ids) for each warp, and each thread has four of its numbers: see
// tile.cuh. An instruction works on the first `rows` rows of its registers, and warps that have none of them skip it.
// Numbers change threads only through the block's working memory, with a barrier between the writing and the reading.
#pragma once

#include <fusde/kernels/map_op.hpp>

namespace fusde {

inline constexpr int kTile = 16;
inline constexpr int kWarpRows = 8;
inline constexpr int kWarpSize = 32;
inline constexpr int kMaxWarps = 16;
/// With this padding, the rows that a warp reads from working memory fall in different banks.
inline constexpr int kRowPitch = kTile + 4;
/// A warp's share of a register, or of a matrix: 8 x 16.
inline constexpr int kFragmentFloats = kWarpRows * kTile;
/// As a stride: `at` is the start of a table of addresses.
inline constexpr int kListed = 1 << 30;

enum class WarpOpcode {
  // These fill register `out`, from the device's memory,
  kLoad,  ///< From the row of `port` that `column` lists. With `flag`, paths past the batch get zeros.
  kLoadShared,
  kRestore,
  // from working memory,
  kDrawn,  ///< The iteration's step, of the `count` that are `term_stride` apart.
  kGather,
  kReduce,  ///< The sum of `count` terms.
  kDense,   ///< `weights` times the `count` split tiles from `at` on, plus the biases and register c.
  // or from registers a, b and c.
  kMap,
  // The rest read register a, if any.
  kOuter,  ///< Adds a times the `count` transposed rows from `at` on to `weights`, or to registers from `out` on.
  kFlush,  ///< Adds those registers to `weights`.
  kScatter,
  kSplit,  ///< With `flag`, transposed.
  kSave,
  kStore,
  kAdd,
  kAddShared,
  kDrawAhead,  ///< Draws `count` steps of `rows` channels of noise `port`, unless register a says that they are there.
  kMoveCheckpoint,  ///< By `count` rows.
  kBarrier,
};

/// Where a register's share of a matrix lies, counted in fragments.
struct WarpWeights {
  int at;
  int stride;  ///< Between the tiles of a gradient.
  /// In shared memory, where a matrix and its transpose are one copy, if that holds the first `home_end` fragments.
  int home;
  int home_end;
  int home_depth;  ///< The copy's tiles to a row, if it is to be read transposed, and otherwise 0.
  int biases;      ///< In working memory, or negative.
};

/// An absent register is negative. Row r of term k lies at `at + r * stride + k * term_stride`.
struct WarpInstruction {
  WarpOpcode opcode = WarpOpcode::kMap;
  MapOp op = MapOp::kFill;
  float alpha = 0;
  float beta = 0;
  int warps = 0;
  int rows = 0;
  int out = -1;
  int a = -1;
  int b = -1;
  int c = -1;
  int at = 0;
  int stride = 0;
  int term_stride = 0;
  int count = 0;
  int port = -1;
  int column = -1;
  int flag = 0;
  WarpWeights weights = {};
};

/// How one launch divides its memory. Working memory is: biases, noise, exchanges and perhaps the registers.
struct WarpLayout {
  int warps;
  int shared_floats;   ///< The part of working memory that is in shared memory.
  int spilled_floats;  ///< The rest.
  int registers_at;
  int shared_fragments;  ///< Of weights, after working memory.
  int coarse;
};

}  // namespace fusde
