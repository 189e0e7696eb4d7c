// Runs a listing on one tile. Each instruction is dispatched once for all the tile's paths.
#include "cpu/interpreter.hpp"

#include "cpu/flush_denormals.hpp"
#include "cpu/targets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/interpreter.cpp"
#include <hwy/foreach_target.h>

#include "cpu/map_lanes-inl.hpp"
#include "cpu/products-inl.hpp"
#include "cpu/transfers-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace fusde::cpu::HWY_NAMESPACE {
namespace {

constexpr int kChunkVectors = kChunk / kLanes;

constexpr bool is_activation(MapOp op) { return op >= MapOp::kTanh && op <= MapOp::kSiluSlope; }

template <MapOp kOp, bool kLone>
HWY_INLINE void map_chunks(const Instruction& op, float* memory, const int* addresses) {
  const Real alpha = op.alpha;
  const Real beta = op.beta;
  const std::array tables{addresses + op.a, addresses + op.b, addresses + op.c};
  float* out = memory + op.out;
  const Index vectors = Index{op.chunks} * kChunkVectors;
  const auto result = [&](Index vector) FUSDE_VECTOR_LAMBDA {
    const auto operand = [&](int k) FUSDE_VECTOR_LAMBDA {
      return k >= operand_count(kOp)
                 ? alpha
                 : load_chunk<kLone>(memory, tables[k][vector / kChunkVectors], vector % kChunkVectors * kLanes);
    };
    return map_lanes<kOp>(operand(0), operand(1), operand(2), alpha, beta);
  };
  Index vector = 0;
  // An activation is a long chain of dependent operations, so several are interleaved.
  if constexpr (!kLone && HWY_TARGET <= HWY_AVX2 && (is_activation(kOp) || kOp >= MapOp::kCombine)) {
    constexpr int kTogether = HWY_TARGET <= HWY_AVX3 ? 4 : 2;
    for (; kOp != MapOp::kPower && vector + kTogether <= vectors; vector += kTogether) {
      std::array<Real, kTogether> results;
#pragma GCC unroll 4
      for (int i = 0; i < kTogether; ++i) results[i] = result(vector + i);
#pragma GCC unroll 4
      for (int i = 0; i < kTogether; ++i) store(out + (vector + i) * kLanes, results[i]);
    }
  }
  for (; vector < vectors; ++vector) store(out + vector * kLanes, result(vector));
}

template <MapOp kOp>
struct MapRows {
  static void run(const Instruction& op, float* memory, const int* addresses) {
    map_chunks<kOp, false>(op, memory, addresses);
  }
};

template <MapOp kOp>
struct MapLone {
  static void run(const Instruction& op, float* memory, const int* addresses) {
    map_chunks<kOp, true>(op, memory, addresses);
  }
};

template <bool kLone, bool kProducts, int kTogether = 4>
HWY_INLINE void sum_chunks(const Instruction& op, float* memory, const int* addresses, int first = 0) {
  const int vectors = op.chunks * kChunkVectors;
  for (const int terms = op.count, chunks = op.chunks; first + kTogether <= vectors; first += kTogether) {
    std::array<Real, kTogether> sums;
    for (Real& sum : sums) sum = 0.0F;
    const int* a = addresses + op.a;
    const int* b = addresses + op.b;
    for (int term = 0; term < terms; ++term, a += chunks, b += chunks) {
#pragma GCC unroll 4
      for (int i = 0; i < kTogether; ++i) {
        const auto operand = [&](const int* table) FUSDE_VECTOR_LAMBDA {
          const auto vector = static_cast<unsigned>(first + i);
          return load_chunk<kLone>(memory, table[vector / kChunkVectors], vector % kChunkVectors * kLanes);
        };
        sums[i] = kProducts ? mul_add(operand(a), operand(b), sums[i]) : sums[i] + operand(a);
      }
    }
#pragma GCC unroll 4
    for (int i = 0; i < kTogether; ++i) store(memory + op.out + (first + i) * kLanes, sums[i]);
  }
  if constexpr (kTogether > 1) sum_chunks<kLone, kProducts, kTogether / 2>(op, memory, addresses, first);
}

template <bool kLone>
class Interpreter {
 public:
  explicit Interpreter(const Tile& tile)
      : tile_(tile),
        instructions_(tile.listing->instructions.data()),
        addresses_(tile.listing->addresses.data()),
        width_(kLone ? 1 : tile.listing->paths) {}

  void run() {
    const std::vector<Stretch>& stretches = tile_.listing->stretches;
    const Index stride = 1 + tile_.columns;
    const Index count = std::ssize(tile_.iterations) / stride;
    checkpoint_ = tile_.backwards ? tile_.checkpoint_size : 0;
    run(stretches[stretches.size() - 2]);
    for (Index index = 0; index < count; ++index) {
      iteration_ = &tile_.iterations[(tile_.backwards ? count - 1 - index : index) * stride];
      const Stretch& stretch = stretches[*iteration_];
      if (tile_.backwards) checkpoint_ -= stretch.checkpoint_size;
      if (!kLone && stretch.checkpoint_size > 0 && stretch.first < stretch.end) expect_checkpoint(stretch);
      run(stretch);
      if (!tile_.backwards) checkpoint_ += stretch.checkpoint_size;
    }
    run(stretches.back());
  }

 private:
  HWY_NOINLINE void run(const Stretch& stretch) {
    float* memory = tile_.memory;
    for (const Instruction *op = instructions_ + stretch.first, *end = instructions_ + stretch.end; op != end; ++op) {
      if constexpr (!kLone) fetch_some();
      switch (op->opcode) {
        case Opcode::kMap:
          (kLone ? kForEachMapOp<MapLone> : kForEachMapOp<MapRows>)[static_cast<int>(op->op)](*op, memory, addresses_);
          break;
        case Opcode::kSum: sum_chunks<kLone, false>(*op, memory, addresses_); break;
        case Opcode::kSumProducts: sum_chunks<kLone, true>(*op, memory, addresses_); break;
        case Opcode::kGather:
          for (int i = 0; i < op->size; ++i) memory[op->out + i] = memory[addresses_[op->a + i]];
          break;
        case Opcode::kDense: multiply(*op); break;
        case Opcode::kOuter: add_outer(*op); break;
        default: kLone ? transfer_lone(*op) : transfer(*op);
      }
    }
  }

  HWY_INLINE void multiply(const Instruction& op) {
    const DenseJob job{
        tile_.memory, addresses_ + op.a, tile_.weights + tile_.weight_places[op.index].offset, op.count, op.out,
        op.flag,      op.offset};
    if constexpr (kLone) {
      for (int row = 0; job.split > 0 && row < op.size; row += kChunk) lone_dense_block<kChunkVectors, true>(job, row);
      if (job.split == 0) lone_dense<8, 6, 4, 3, 2, 1>(job, 0, ceil_div<int>(op.size, kLanes));
    } else {
      dense(job, op.size, width_);
    }
  }

  HWY_INLINE void add_outer(const Instruction& op) {
    const PackedMatrix place = tile_.gradient_places[op.index];
    const OuterJob job{tile_.memory, addresses_ + op.a, addresses_ + op.b, tile_.sums + place.offset,
                       op.count,     place.columns + 1, op.size,           width_};
    kLone ? lone_outer(job) : outer(job);
  }

  // The next checkpoint, taken to be as large as this one, is fetched a part before each instruction: all at once, the
  // core would wait.
  HWY_INLINE void expect_checkpoint(const Stretch& stretch) {
    const PortView& port = tile_.ports.back();
    const Index next = checkpoint_ + (tile_.backwards ? -1 : 1) * stretch.checkpoint_size;
    expected_ = port.data + tile_.first * port.path_stride + next * kChunk;
    expected_end_ = expected_ + stretch.checkpoint_size * kChunk;
    quota_ = ceil_div(stretch.checkpoint_size, stretch.end - stretch.first) * kChunk;
  }

  HWY_INLINE void fetch_some() {
    for (const float* end = std::min(expected_ + quota_, expected_end_); expected_ < end; expected_ += kChunk) {
      for (int path = 0; path < tile_.paths; path += kChunk) hwy::Prefetch(expected_ + path * tile_.checkpoint_size);
    }
  }

  HWY_INLINE float* locate(const Instruction& op) const {
    const PortView& port = tile_.ports[op.index];
    const Index within = op.offset + (op.column < 0 ? 0 : iteration_[1 + op.column] * port.row_stride);
    switch (op.opcode) {
      case Opcode::kLoadShared: return port.data + within;
      case Opcode::kAddShared: return tile_.sums + port.path_stride + within;
      case Opcode::kRestore:
      case Opcode::kSave:
        return port.data + tile_.first * port.path_stride + (checkpoint_ + op.offset) * (kLone ? 1 : kChunk);
      default: return port.data + tile_.first * port.path_stride + within;
    }
  }

  HWY_INLINE void transfer_lone(const Instruction& op) const {
    float* port = locate(op);
    float* memory = tile_.memory;
    const int* rows = addresses_ + op.a;
    if (op.opcode < Opcode::kStore) return copy_floats(memory + op.out, port, op.size);
    const bool adds = op.opcode == Opcode::kAdd || op.opcode == Opcode::kAddShared;
    if (!adds && op.flag) return copy_floats(port, memory + rows[0], op.size);
    for (int i = 0; i < op.size; ++i) port[i] = adds ? port[i] + memory[rows[i]] : memory[rows[i]];
  }

  HWY_INLINE void transfer(const Instruction& op) {
    float* memory = tile_.memory + op.out;
    if (op.opcode == Opcode::kDraw) {
      return draw_rows((*tile_.noise)[op.count], iteration_[1 + op.column], tile_.first_drawn + tile_.first,
                       tile_.paths, width_, op.size, memory);
    }
    const PortView& view = tile_.ports[op.index];
    const Transfer job{locate(op),
                       view.path_stride,
                       op.column < 0     ? 0
                       : tile_.backwards ? -view.row_stride
                                         : view.row_stride,
                       memory,
                       addresses_ + op.a,
                       op.size,
                       tile_.paths,
                       width_};
    switch (op.opcode) {
      case Opcode::kLoad: return load_rows(job, op.flag);
      case Opcode::kLoadShared: return load_shared(job);
      case Opcode::kStore: return store_rows<false>(job);
      case Opcode::kAdd: return store_rows<true>(job);
      case Opcode::kAddShared: return add_shared(job);
      default: break;
    }
    op.opcode == Opcode::kSave ? move_checkpoint<true>(job) : move_checkpoint<false>(job);
  }

  const Tile tile_;
  const Instruction* instructions_;
  const int* addresses_;
  int width_;
  const int* iteration_ = tile_.iterations.data();
  Index checkpoint_ = 0;
  const float* expected_ = nullptr;
  const float* expected_end_ = nullptr;
  Index quota_ = 0;
};

}  // namespace

void interpret(const Tile& tile) {
  tile.listing->paths == 1 ? Interpreter<true>(tile).run() : Interpreter<false>(tile).run();
}

}  // namespace fusde::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace fusde::cpu {

HWY_EXPORT(interpret);

void run_tile(const Tile& tile) {
  const FlushDenormals flush;
  HWY_DYNAMIC_DISPATCH(interpret)(tile);
}

}  // namespace fusde::cpu
#endif
