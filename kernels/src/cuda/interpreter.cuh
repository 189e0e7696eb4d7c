// Runs a listing on a GPU. A block carries 16 paths through all the iterations, and its threads share out each
// instruction. NVRTC reads this header too, and can make the instructions constants (ConstantCode).
//
// A row of working memory is 16 floats and 4 of padding, with which the 8 x 4 elements that a warp loads for an mma
// operand fall in 32 different banks. Shared memory holds the rows, or as many of the first as fit; then the sums of
// the weights' gradients, if they all fit; then as many tiles of weights as fit.
#pragma once

#include "cuda/draw.cuh"
#include "cuda/tile.cuh"
#include "program/instruction.hpp"
#include "shared/map_element.hpp"

namespace fusde::FUSDE_CUDA_NAMESPACE {

inline constexpr int kRowPitch = kTile + 4;
inline constexpr int kMaxWarps = 8;
inline constexpr int kListedPorts = 64;

/// Weights are [row tiles, column tiles] and then a slot for each 256 biases. A gradient is [row tiles, line tiles] of
/// floats, [elements, lanes] each, where the lines are the columns and then the bias.
struct MatrixPlace {
  int slot;
  int rows;
  int columns;
  int port;
  int bias_port;
  int lists;  ///< Where the matrix's rows, columns and biases are, one list after another, among the tables.
};

struct ScanArguments {
  FUSDE_FORMULA const PortView& port(int index) const {
    return index < kListedPorts ? ports[index] : more_ports[index - kListedPorts];
  }

  const Instruction* instructions;
  const Stretch* stretches;
  const int* tables;  ///< The addresses, and then the matrices' lists.
  const MatrixPlace* weight_places;
  const MatrixPlace* gradient_places;
  const int* iterations;
  const PortView* more_ports;
  Slot* weights;
  float* spilled;  ///< [blocks, spilled_floats]: the rows that shared memory has no room for.
  float* sums;     ///< [blocks, sum_floats]: the gradients of the matrices, and then of what all paths share.
  long long batch;
  long long checkpoint_size;
  long long sum_floats;
  int phases;
  int iteration_count;
  int columns;
  int shared_floats;
  int spilled_floats;
  int shared_sum_floats;
  int shared_weight_slots;
  bool backwards;
  bool coarse;
  NoiseSource noise[2];
  PortView ports[kListedPorts];
};

/// Instructions that are read as the kernel runs.
struct StoredCode {
  template <class Block>
  static FUSDE_FORMULA void run(const ScanArguments& arguments, int stretch, Block& block) {
    const Stretch range = arguments.stretches[stretch];
#pragma unroll 1
    for (int index = range.first; index < range.end; ++index) block.execute(arguments.instructions[index]);
  }
};

/// Instructions that the compiler knows: `Constants` has them as `kInstructions`, and the stretches as `kStretches`.
template <class Constants>
struct ConstantCode {
  template <int kStretch = 0, class Block>
  static FUSDE_FORMULA void run(const ScanArguments& arguments, int stretch, Block& block) {
    if constexpr (kStretch < sizeof(Constants::kStretches) / sizeof(Stretch)) {
      constexpr Stretch kRange = Constants::kStretches[kStretch];
      if (stretch == kStretch) return run_range<kRange.first, kRange.end>(block);
      run<kStretch + 1>(arguments, stretch, block);
    }
  }

  template <int kFirst, int kEnd, class Block>
  static FUSDE_FORMULA void run_range(Block& block) {
    if constexpr (kFirst + 1 == kEnd) {
      constexpr Instruction kInstruction = Constants::kInstructions[kFirst];
      block.execute(kInstruction);
    } else if constexpr (kFirst < kEnd) {
      run_range<kFirst, (kFirst + kEnd) / 2>(block);
      run_range<(kFirst + kEnd) / 2, kEnd>(block);
    }
  }
};

template <bool kSpills>
class ScanBlock {
 public:
  FUSDE_FORMULA explicit ScanBlock(const ScanArguments& arguments)
      : arguments_(arguments), shared_(reinterpret_cast<float*>(dynamic_shared())) {
    for (int i = thread(); i < arguments.shared_sum_floats; i += threads()) shared_sums()[i] = 0;
    for (int slot = warp_; slot < arguments.shared_weight_slots; slot += warps())
      store_split(shared_weights()[slot], load_split(arguments.weights[slot]));
  }

  /// A block takes several groups of paths in turn when the batch has more than the device can hold at once.
  template <class Code>
  FUSDE_FORMULA void run() {
    const int count = arguments_.iteration_count;
    for (first_ = 1LL * blockIdx.x * kTile; first_ < arguments_.batch; first_ += 1LL * gridDim.x * kTile) {
      checkpoint_ = arguments_.backwards ? arguments_.checkpoint_size : 0;
#pragma unroll 1
      for (int index = -1; index <= count; ++index) {
        const bool inside = index >= 0 && index < count;
        if (inside)
          iteration_ = arguments_.iterations +
                       1LL * (arguments_.backwards ? count - 1 - index : index) * (1 + arguments_.columns);
        const int stretch = inside ? *iteration_ : arguments_.phases + (index < 0 ? 0 : 1);
        const int size = arguments_.stretches[stretch].checkpoint_size;
        if (arguments_.backwards) checkpoint_ -= size;
        Code::run(arguments_, stretch, *this);
        if (!arguments_.backwards) checkpoint_ += size;
      }
    }
    __syncthreads();
    for (int i = thread(); i < arguments_.shared_sum_floats; i += threads()) own_sums()[i] = shared_sums()[i];
  }

  FUSDE_FORMULA void execute(const Instruction op) const {
    if (op.waits) __syncthreads();
    switch (op.opcode) {
      case Opcode::kMap: return map(op);
      case Opcode::kSum:
      case Opcode::kSumProducts: return sum(op);
      case Opcode::kDense: return dense(op);
      case Opcode::kOuter: return outer(op);
      case Opcode::kDraw: return draw(op);
      case Opcode::kAddShared: return add_shared(op);
      case Opcode::kRestore:
      case Opcode::kSave: return move_checkpoint(op);
      default: return transfer(op);
    }
  }

 private:
  /// Four paths of a row: what a thread takes of an elementwise op.
  struct alignas(16) Quad {
    float at[4];
  };

  static FUSDE_FORMULA int thread() { return static_cast<int>(threadIdx.x); }
  static FUSDE_FORMULA int threads() { return static_cast<int>(blockDim.x); }
  static FUSDE_FORMULA int warps() { return threads() / kWarpSize; }

  FUSDE_FORMULA float* shared_sums() const { return shared_ + arguments_.shared_floats; }
  FUSDE_FORMULA Slot* shared_weights() const {
    return reinterpret_cast<Slot*>(shared_sums() + arguments_.shared_sum_floats);
  }
  FUSDE_FORMULA float* own_sums() const { return arguments_.sums + blockIdx.x * arguments_.sum_floats; }

  FUSDE_FORMULA float* row_at(int address) const {
    if (!kSpills || address < arguments_.shared_floats) return shared_ + address;
    return arguments_.spilled + 1LL * blockIdx.x * arguments_.spilled_floats + (address - arguments_.shared_floats);
  }
  FUSDE_FORMULA float* operand(int table, int index) const { return row_at(arguments_.tables[table + index]); }
  FUSDE_FORMULA float* result(const Instruction& op, int row) const { return row_at(op.out + row * kRowPitch); }
  static FUSDE_FORMULA Quad& quad(float* row) { return reinterpret_cast<Quad*>(row)[thread() % 4]; }

  FUSDE_FORMULA bool in_batch(int path) const { return first_ + path < arguments_.batch; }
  /// Places past the batch repeat its last path, so they stay finite.
  FUSDE_FORMULA long long source_path(int path) const { return in_batch(path) ? first_ + path : arguments_.batch - 1; }

  template <class Function>
  FUSDE_FORMULA void map_rows(const Instruction& op, int operands, const Function& function) const {
    for (int row = thread() / 4; row < op.size; row += threads() / 4) {
      const Quad a = operands > 0 ? quad(operand(op.a, row)) : Quad{};
      const Quad b = operands > 1 ? quad(operand(op.b, row)) : Quad{};
      Quad c = operands > 2 ? quad(operand(op.c, row)) : Quad{};
#pragma unroll
      for (int i = 0; i < 4; ++i) c.at[i] = function(a.at[i], b.at[i], c.at[i]);
      quad(result(op, row)) = c;
    }
  }

  template <MapOp kOp>
  FUSDE_FORMULA void map_as(const Instruction& op) const {
    map_rows(op, operand_count(kOp),
             [&](float a, float b, float c) { return map_element(kOp, a, b, c, op.alpha, op.beta); });
  }

  // The commonest ops have loops of their own, and the activations their faster formulas.
  FUSDE_FORMULA void map(const Instruction& op) const {
    switch (op.op) {
      case MapOp::kTanh: return map_rows(op, 1, [](float a, float, float) { return tanh_of(a); });
      case MapOp::kSigmoid: return map_rows(op, 1, [](float a, float, float) { return sigmoid_of(a); });
      case MapOp::kSoftplus: return map_rows(op, 1, [](float a, float, float) { return softplus_of(a); });
      case MapOp::kSilu: return map_rows(op, 1, [&](float a, float, float) { return silu_of(a, op.alpha); });
      case MapOp::kSiluSlope: return map_rows(op, 1, [&](float a, float, float) { return silu_slope_of(a, op.alpha); });
      case MapOp::kCombine: return map_as<MapOp::kCombine>(op);
      case MapOp::kMultiply: return map_as<MapOp::kMultiply>(op);
      case MapOp::kMulAdd: return map_as<MapOp::kMulAdd>(op);
      case MapOp::kTanhSlope: return map_as<MapOp::kTanhSlope>(op);
      default:
        map_rows(op, operand_count(op.op),
                 [&](float a, float b, float c) { return map_element(op.op, a, b, c, op.alpha, op.beta); });
    }
  }

  FUSDE_FORMULA void sum(const Instruction& op) const {
    for (int row = thread() / 4; row < op.size; row += threads() / 4) {
      Quad total{};
#pragma unroll 4
      for (int term = 0; term < op.count; ++term) {
        const Quad a = quad(operand(op.a, term * op.size + row));
        const Quad b = op.opcode == Opcode::kSum ? Quad{{1, 1, 1, 1}} : quad(operand(op.b, term * op.size + row));
#pragma unroll
        for (int i = 0; i < 4; ++i) total.at[i] = mul_add(a.at[i], b.at[i], total.at[i]);
      }
      quad(result(op, row)) = total;
    }
  }

  // The paths are the rows of the left operand. A warp takes two tiles of outputs at a time if there are enough, since
  // splitting the inputs costs more than a product does.
  FUSDE_FORMULA void dense(const Instruction& op) const {
    const int tiles = ceil_div(op.size, kTile);
    const int depth = ceil_div(op.count, kTile);
    const int first = arguments_.weight_places[op.index].slot;
    const Slot* weights =
        (first + tiles * depth <= arguments_.shared_weight_slots ? shared_weights() : arguments_.weights) + first;
    const auto* biases = reinterpret_cast<const float*>(arguments_.weights + first + tiles * depth);
    for (int tile = warp_; tile < tiles; tile += 2 * warps()) {
      const int other = tile + warps();
      ProductSum sums[2];
#pragma unroll 2
      for (int k = 0; k < depth; ++k) {
        const Split x = split([&](int path, int column) {
          return k * kTile + column < op.count ? operand(op.a, k * kTile + column)[path] : 0.0F;
        });
        sums[0].add(x, load_split(weights[tile * depth + k]), arguments_.coarse);
        if (other < tiles) sums[1].add(x, load_split(weights[other * depth + k]), arguments_.coarse);
      }
#pragma unroll
      for (int i = 0; i < 2 * kElements; ++i) {
        const int e = i % kElements;
        const int row = (i < kElements ? tile : other) * kTile + column_of(e);
        if (row < op.size) result(op, row)[row_of(e)] = sums[i / kElements][e] + (op.flag ? biases[row] : 0.0F);
      }
    }
  }

  // cotangents x inputs^T, summed over the paths by the tensor cores. One thread owns each sum, so adding to global
  // memory atomically is only a way not to wait for it.
  FUSDE_FORMULA void outer(const Instruction& op) const {
    constexpr int kSpan = 4;
    const MatrixPlace place = arguments_.gradient_places[op.index];
    const int lines = ceil_div(place.columns + 1, kTile);
    const int rows = ceil_div(op.size, kTile);
    const auto tile_of = [&](int table, int tile, int count) {
      return split([&](int row, int path) {
        return tile * kTile + row < count ? operand(table, tile * kTile + row)[path] : 0.0F;
      });
    };
    for (int task = warp_; task < rows * ceil_div(lines, kSpan); task += warps()) {
      const int row = task % rows;
      const Split u = tile_of(op.b, row, op.size);
      for (int line = task / rows * kSpan; line < (task / rows + 1) * kSpan && line * kTile < op.count; ++line) {
        ProductSum sum;
        sum.add(u, as_right(tile_of(op.a, line, op.count)));
        const int at = (place.slot + row * lines + line) * kSlotFloats + lane();
#pragma unroll
        for (int e = 0; e < kElements; ++e) {
          if (arguments_.shared_sum_floats > 0) {
            shared_sums()[at + e * kWarpSize] += sum[e];
          } else {
            atomicAdd(own_sums() + at + e * kWarpSize, sum[e]);
          }
        }
      }
    }
  }

  FUSDE_FORMULA void draw(const Instruction& op) const {
    for (int i = thread(); i < kTile * ceil_div(op.size, 4); i += threads()) {
      arguments_.noise[op.count].draw(
          source_path(i % kTile), iteration_[1 + op.column], i / kTile, op.size,
          [&](int channel, float increment) { result(op, channel)[i % kTile] = increment; });
    }
  }

  FUSDE_FORMULA long long within_path(const Instruction& op) const {
    return op.offset + (op.column < 0 ? 0 : iteration_[1 + op.column] * arguments_.port(op.index).row_stride);
  }

  // Neighbouring threads take neighbouring numbers of a path, as they lie in the port.
  FUSDE_FORMULA void transfer(const Instruction& op) const {
    const PortView port = arguments_.port(op.index);
    float* data = port.data + within_path(op);
    for (int i = thread(); i < kTile * op.size; i += threads()) {
      const int path = i / op.size;
      const int row = i % op.size;
      float& number = data[(op.opcode == Opcode::kLoadShared ? 0 : source_path(path) * port.path_stride) + row];
      if (op.opcode < Opcode::kStore) {
        result(op, row)[path] = op.flag && !in_batch(path) ? 0.0F : number;
      } else if (in_batch(path)) {
        number = op.opcode == Opcode::kAdd ? number + operand(op.a, row)[path] : operand(op.a, row)[path];
      }
    }
  }

  FUSDE_FORMULA void add_shared(const Instruction& op) const {
    float* sums = own_sums() + arguments_.port(op.index).path_stride + within_path(op);
    for (int row = thread(); row < op.size; row += threads()) {
      float total = 0;
#pragma unroll
      for (int path = 0; path < kTile; ++path) total += operand(op.a, row)[path];
      atomicAdd(sums + row, total);
    }
  }

  // Checkpoints are [groups, numbers, kTile].
  FUSDE_FORMULA void move_checkpoint(const Instruction& op) const {
    const PortView port = arguments_.port(op.index);
    float* kept = port.data + first_ * port.path_stride + (checkpoint_ + op.offset) * kTile;
    for (int row = thread() / 4; row < op.size; row += threads() / 4) {
      if (op.opcode == Opcode::kSave) {
        quad(kept + row * kTile) = quad(operand(op.a, row));
      } else {
        quad(result(op, row)) = quad(kept + row * kTile);
      }
    }
  }

  const ScanArguments& arguments_;
  float* shared_;
  int warp_ = warp_uniform(thread() / kWarpSize);
  long long first_ = 0;
  long long checkpoint_ = 0;
  const int* iteration_ = nullptr;
};

/// Asking for only one resident block keeps the compiler from spilling registers to fit a second.
template <class Code, bool kSpills>
__global__ void __launch_bounds__(kMaxWarps* kWarpSize, 1)
    scan_kernel(const __grid_constant__ ScanArguments arguments) {
  ScanBlock<kSpills>(arguments).template run<Code>();
}

}  // namespace fusde::FUSDE_CUDA_NAMESPACE
