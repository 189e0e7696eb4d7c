// Dense layers and their weights' gradients on one tile. Compiled once for each Highway target.
//
// With paths along the lanes, weights are broadcast; for a lone path, outputs lie along the lanes and inputs are
// broadcast. Either way an output is one or two chains of multiply-adds over the columns in order, and then the bias,
// so a path's bits do not depend on its tile.
#if defined(FUSDE_CPU_PRODUCTS_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef FUSDE_CPU_PRODUCTS_INL
#undef FUSDE_CPU_PRODUCTS_INL
#else
#define FUSDE_CPU_PRODUCTS_INL
#endif

#include <algorithm>
#include <array>

#include "cpu/interpreter.hpp"
#include "cpu/transpose-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace fusde::cpu::HWY_NAMESPACE {

/// Half the registers: 16 with AVX-512 or NEON, and otherwise 8.
inline constexpr int kSums = HWY_TARGET <= HWY_AVX3 || HWY_ARCH_ARM_A64 ? 16 : 8;

/// Where a matrix's row begins, in panels of `lines` columns.
HWY_INLINE Index panel_offset(int row, int lines) { return Index{row / kPanel * kPanel} * lines + row % kPanel; }

/// Lanes from `offset` on of a chunk.
template <bool kLone>
HWY_INLINE Real load_chunk(const float* memory, int address, int offset) {
  return kLone && address < 0 ? Real(memory[~address]) : load(memory + address + offset);
}

struct DenseJob {
  float* memory;
  const int* inputs;
  const float* weights;
  int columns;
  int out;
  bool biased;
  int split;  ///< If positive, the columns before it are a chain of their own.
};

template <int kRows, int kVectors>
HWY_NOINLINE void dense_block(const DenseJob& job, int first, int end, int width) {
  const auto [memory, inputs, packed, columns, out, biased, split] = job;
  for (int row = first; row < end; row += kRows) {
    for (int path = 0; path < width; path += kVectors * kLanes) {
      const float* weights = packed + panel_offset(row, columns + 1);
      float* to = memory + out + row * width + path;
      for (int column = 0; column < columns;) {
        const bool continues = column > 0;
        std::array<Real, kRows * kVectors> sums;
#pragma GCC unroll 16
        for (Real& sum : sums) sum = 0.0F;
#pragma GCC unroll 2
        for (const int stop = column < split ? split : columns; column < stop; ++column, weights += kPanel) {
          std::array<Real, kVectors> x;
          for (int v = 0; v < kVectors; ++v) x[v] = load(memory + path + inputs[column] + v * kLanes);
#pragma GCC unroll 16
          for (int i = 0; i < kRows * kVectors; ++i) sums[i] = mul_add(weights[i / kVectors], x[i % kVectors], sums[i]);
        }
        if (continues) {
#pragma GCC unroll 16
          for (int i = 0; i < kRows * kVectors; ++i)
            sums[i] = sums[i] + load(to + i / kVectors * width + i % kVectors * kLanes);
        }
        if (biased && column == columns) {
#pragma GCC unroll 16
          for (int i = 0; i < kRows * kVectors; ++i) sums[i] = sums[i] + weights[i / kVectors];
        }
#pragma GCC unroll 16
        for (int i = 0; i < kRows * kVectors; ++i) store(to + i / kVectors * width + i % kVectors * kLanes, sums[i]);
      }
    }
  }
}

template <int kRows, int kVectors>
HWY_INLINE void dense_blocks(const DenseJob& job, int first, int rows, int width) {
  const int end = kRows == kDenseRows ? rows : first + (rows - first + kDenseRows - 1) / kRows * kRows;
  if (first < end) dense_block<kRows, kVectors>(job, first, end, width);
  if constexpr (kRows > kDenseRows) dense_blocks<kRows / 2, kVectors>(job, end, rows, width);
}

HWY_INLINE void dense(const DenseJob& job, int rows, int width) {
  if constexpr (kLanes == kChunk) {
    if (width == kLanes) return dense_blocks<kSums, 1>(job, 0, rows, width);
  }
  dense_blocks<kSums / 2, 2>(job, 0, rows, width);
}

template <int kVectors, bool kSplit = false>
HWY_INLINE void lone_dense_block(const DenseJob& job, int row) {
  std::array<std::array<Real, kVectors>, 2> sums;
  std::array<const float*, kVectors> weights;
#pragma GCC unroll 8
  for (int v = 0; v < kVectors; ++v) {
    sums[0][v] = sums[1][v] = 0.0F;
    weights[v] = job.weights + panel_offset(row + v * kLanes, job.columns + 1);
  }
  const auto add = [&, memory = job.memory, inputs = job.inputs](int chain, Index column) FUSDE_VECTOR_LAMBDA {
    const Real x = memory[inputs[column]];
#pragma GCC unroll 8
    for (int v = 0; v < kVectors; ++v) sums[chain][v] = mul_add(load(weights[v] + column * kPanel), x, sums[chain][v]);
  };
  const Index split = kSplit ? job.split : 0;
#pragma GCC unroll 4
  for (Index column = 0; column < split; ++column) {
    add(0, column);
    add(1, split + column);
  }
#pragma GCC unroll 4
  for (Index column = 2 * split; column < job.columns; ++column) add(1, column);
#pragma GCC unroll 8
  for (int v = 0; v < kVectors; ++v) {
    const Real sum = kSplit ? sums[1][v] + sums[0][v] : sums[1][v];
    store(job.memory + job.out + row + v * kLanes, job.biased ? sum + load(weights[v] + job.columns * kPanel) : sum);
  }
}

// Many vectors at a time hide the latency of each one's chain.
template <int kVectors = 8, int... kFewer>
HWY_INLINE void lone_dense(const DenseJob& job, int row, int vectors) {
  for (; vectors >= kVectors; vectors -= kVectors, row += kVectors * kLanes) lone_dense_block<kVectors>(job, row);
  if constexpr (sizeof...(kFewer) > 0) {
    if (vectors > 0) lone_dense<kFewer...>(job, row, vectors);
  }
}

struct OuterJob {
  const float* memory;
  const int* inputs;
  const int* cotangents;
  float* sums;
  int count;  ///< Of the inputs, of which the last may be the 1 that the bias meets.
  int lines;
  int rows;
  int width;
};

/// `turned` is [paths, kVectors]: the cotangents of some rows, along the lanes.
template <int kLines, int kVectors>
HWY_NOINLINE void outer_block(const OuterJob& job, int row, int first, int end, const Real* turned) {
  const int width = job.width;
  for (int line = first; line < end; line += kLines) {
    std::array<Real, kLines * kVectors> sums;
    std::array<const float*, kLines> x;
    std::array<float*, kVectors> to;
    for (int v = 0; v < kVectors; ++v) to[v] = job.sums + panel_offset(row + v * kLanes, job.lines) + line * kPanel;
#pragma GCC unroll 16
    for (int i = 0; i < kLines; ++i) x[i] = job.memory + job.inputs[line + i];
#pragma GCC unroll 16
    for (Real& sum : sums) sum = 0.0F;
#pragma GCC unroll 2
    for (Index path = 0; path < width; ++path) {
#pragma GCC unroll 16
      for (int i = 0; i < kLines * kVectors; ++i)
        sums[i] = mul_add(x[i / kVectors][path], turned[path * kVectors + i % kVectors], sums[i]);
    }
#pragma GCC unroll 16
    for (int i = 0; i < kLines * kVectors; ++i) {
      float* at = to[i % kVectors] + i / kVectors * kPanel;
      store(at, load(at) + sums[i]);
    }
  }
}

template <int kLines, int kVectors>
HWY_INLINE void outer_blocks(const OuterJob& job, int row, int first, const Real* turned) {
  const int end = first + (job.count - first) / kLines * kLines;
  if (first < end) outer_block<kLines, kVectors>(job, row, first, end, turned);
  if constexpr (kLines > 1) outer_blocks<kLines / 2, kVectors>(job, row, end, turned);
}

template <int kVectors>
HWY_INLINE void outer_rows(const OuterJob& job, int row) {
  std::array<Real, kMostTilePaths * kVectors> turned;
  for (int v = 0; v < kVectors; ++v) {
    const int first = row + v * kLanes;
    for (int path = 0; path < job.width; path += kLanes) {
      transpose(
          [&](int i) FUSDE_VECTOR_LAMBDA {
            return load(job.memory + job.cotangents[std::min(first + i, job.rows - 1)] + path);
          },
          [&](int i, Real column) FUSDE_VECTOR_LAMBDA { turned[(path + i) * kVectors + v] = column; });
    }
  }
  outer_blocks<kSums / 2, kVectors>(job, row, 0, turned.data());
}

HWY_NOINLINE inline void wide_outer(const OuterJob& job) {
  int row = 0;
  for (; row + kLanes < job.rows; row += 2 * kLanes) outer_rows<2>(job, row);
  if (row < job.rows) outer_rows<1>(job, row);
}

template <int kChunks>
HWY_NOINLINE void narrow_outer(const OuterJob& given) {
  const OuterJob job = given;
  for (int row = 0; row < job.rows; ++row) {
    for (int lane = 0; lane < kChunk; lane += kLanes) {
      std::array<Real, kChunks> u;
      for (int i = 0; i < kChunks; ++i) u[i] = load(job.memory + job.cotangents[row] + i * kChunk + lane);
      float* to = job.sums + Index{row} * job.lines * kChunk + lane;
      for (int line = 0; line < job.count; ++line, to += kChunk) {
        const float* x = job.memory + job.inputs[line] + lane;
        Real sum = load(to);
        for (int i = 0; i < kChunks; ++i) sum = mul_add(load(x + i * kChunk), u[i], sum);
        store(to, sum);
      }
    }
  }
}

HWY_INLINE void outer(const OuterJob& job) {
  if (!is_narrow(job.width, job.rows, job.lines - 1)) return wide_outer(job);
  job.width == kChunk ? narrow_outer<1>(job) : job.width == 2 * kChunk ? narrow_outer<2>(job) : narrow_outer<4>(job);
}

HWY_INLINE void lone_outer(const OuterJob& job) {
  for (int row = 0; row < job.rows; row += kLanes) {
    const Real u = load_chunk<true>(job.memory, job.cotangents[row / kChunk], row % kChunk);
    float* to = job.sums + panel_offset(row, job.lines);
#pragma GCC unroll 4
    for (int line = 0; line < job.count; ++line, to += kPanel)
      store(to, mul_add(job.memory[job.inputs[line]], u, load(to)));
  }
}

}  // namespace fusde::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
