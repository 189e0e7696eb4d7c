// What the CPU's interpreter runs.
//
// A tile's working memory has a row for each Id, with the tile's paths along it. An instruction writes consecutive rows
// and finds each operand through a table of addresses, which have one of two forms:
//
//   rows     The offset of each Id's row.
//   chunks   The offset of each run of kChunk floats. In a tile of one path a chunk is kChunk consecutive Ids, or, if
//            the entry is ~offset, one number repeated.
#pragma once

#include <fusde/kernels/map_op.hpp>

namespace fusde {

inline constexpr int kChunk = 16;
/// A dense layer may write this many rows at a time.
inline constexpr int kDenseRows = 4;

enum class Opcode {
  kMap,          ///< On chunks a, b and c.
  kSum,          ///< Of `count` tables of chunks from a on.
  kSumProducts,  ///< The same, each times its table from b on.
  kGather,       ///< Copies rows a, in a tile of one path.
  kDense,        ///< Matrix `index` times the `count` rows a. A CPU sums the first `offset` of them apart.
  kOuter,        ///< Rows b, or chunks in a tile of one path, times the `count` rows a, added to matrix `index`.
  // These move `size` numbers from `offset` on, in the row of port `index` that `column` lists.
  kLoad,
  kLoadShared,
  kDraw,
  kRestore,
  kStore,  ///< From rows a, as are the rest.
  kAdd,
  kAddShared,
  kSave,
};

struct Instruction {
  Opcode opcode;
  MapOp op;
  float alpha;
  float beta;
  int out;
  int size;    ///< In rows.
  int chunks;  ///< The same size in chunks.
  int count;
  int a;
  int b;
  int c;
  int index;
  int offset;
  int column;
  /// A dense layer adds its bias. A load zeroes the paths past the batch. A store's rows are consecutive.
  bool flag;
};

/// Instructions [first, end).
struct Stretch {
  int first;
  int end;
  int checkpoint_size;
};

}  // namespace fusde
