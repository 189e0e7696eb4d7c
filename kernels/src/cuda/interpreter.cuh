// Runs a WarpListing. A block carries 16 paths through all the iterations; warp/instruction.hpp and tile.cuh have the
// layouts. NVRTC reads this header too.
//
// `Code` gives the instructions. StoredCode reads them as the kernel runs, and keeps the registers in working memory.
// The code that specialised_source writes passes them as constants, and so its registers are real ones.
#pragma once

#include "cuda/draw.cuh"
#include "cuda/tile.cuh"
#include "program/port_view.hpp"
#include "shared/map_element.hpp"

namespace fusde::FUSDE_CUDA_NAMESPACE {

inline constexpr int kListedPorts = 64;

struct ScanArguments {
  FUSDE_FORMULA const PortView& port(int index) const {
    return index < kListedPorts ? ports[index] : more_ports[index - kListedPorts];
  }

  const WarpInstruction* instructions;
  const int* stretches;
  const int* tables;
  const int* iterations;
  const PortView* more_ports;
  uint4* weights;
  float* spilled;  ///< [blocks, layout.spilled_floats]
  float* sums;     ///< [blocks, sum_floats]: the gradients of the matrices, and then of what all paths share.
  long long batch;
  long long checkpoint_size;
  long long sum_floats;
  int biases;
  int phases;
  int iteration_count;
  int columns;
  int backwards;
  WarpLayout layout;
  NoiseSource noise[2];
  PortView ports[kListedPorts];
};

template <class Code>
class ScanBlock {
 public:
  FUSDE_FORMULA explicit ScanBlock(const ScanArguments& arguments)
      : arguments_(arguments), layout_(Code::layout(arguments)), shared_(reinterpret_cast<float*>(dynamic_shared())) {
    for (int i = thread(); i < arguments.biases; i += threads())
      memory<float>(i) = arguments.port(arguments.tables[2 * i]).data[arguments.tables[2 * i + 1]];
#pragma unroll 4
    for (int fragment = warp_; fragment < layout_.shared_fragments; fragment += layout_.warps) {
      const uint4 words = arguments.weights[fragment * kWarpSize + lane()];
      unsigned* blocks = reinterpret_cast<unsigned*>(shared_ + layout_.shared_floats) + fragment * kFragmentFloats;
      blocks[lane()] = words.x;
      blocks[lane() + kWarpSize] = words.y;
      blocks[lane() + 2 * kWarpSize] = words.z;
      blocks[lane() + 3 * kWarpSize] = words.w;
    }
    wait();
  }

  /// A block takes several groups of paths in turn when the batch has more than the device can hold at once.
  FUSDE_FORMULA void run() {
    for (first_ = 1LL * blockIdx.x * kTile; first_ < arguments_.batch; first_ += 1LL * gridDim.x * kTile) {
      checkpoint_ = arguments_.backwards != 0 ? arguments_.checkpoint_size : 0;
      iterations_left_ = arguments_.iteration_count;
      look_ahead();
      Code::run(arguments_, *this);
    }
  }

  /// Begins the next iteration, and gives its phase. After the last it gives the closing.
  FUSDE_FORMULA int next_stretch() {
    now_ = next_;
    look_ahead();
    return now_.phase;
  }

  FUSDE_FORMULA int warp() const { return warp_; }

  /// `opcode` and `map` are the instruction's own. As plain arguments they prune the switches as soon as this is
  /// inlined.
  FUSDE_FORMULA void perform(WarpOpcode opcode, MapOp map, const WarpInstruction& op) {
    switch (opcode) {
      case WarpOpcode::kLoad: return write(op.out, load(op, true));
      case WarpOpcode::kLoadShared: return write(op.out, load(op, false));
      case WarpOpcode::kRestore: return write(op.out, by_rows(op, [&](int at) { return checkpoint(op, at); }));
      case WarpOpcode::kDrawn: return write(op.out, gather(op, port_row(op) % op.count * op.term_stride));
      case WarpOpcode::kGather: return write(op.out, gather(op, 0));
      case WarpOpcode::kReduce: return write(op.out, reduce(op));
      case WarpOpcode::kDense: return write(op.out, dense(op));
      case WarpOpcode::kMap: return write(op.out, elementwise(map, op));
      case WarpOpcode::kOuter: return outer(op);
      case WarpOpcode::kFlush: return flush(op);
      case WarpOpcode::kScatter: return put_rows(op, [&](int at, Pair x) { memory<Pair>(at + 2 * lane_group()) = x; });
      case WarpOpcode::kSplit: return put_split(op);
      case WarpOpcode::kSave: return put_rows(op, [&](int at, Pair x) { checkpoint(op, at) = x; });
      case WarpOpcode::kStore: return store(op, [](float* to, float x) { *to = x; });
      case WarpOpcode::kAdd: return store(op, [](float* to, float x) { add_to_memory(to, x); });
      case WarpOpcode::kAddShared: return add_shared(op);
      case WarpOpcode::kDrawAhead: return draw_ahead(op);
      case WarpOpcode::kMoveCheckpoint: return move_checkpoint(op);
      case WarpOpcode::kBarrier: return wait();
    }
  }

  FUSDE_FORMULA void write(int index, Quad value) { held(index) = value; }

 private:
  struct Iteration {
    const int* entry;
    int phase;
    int row;  ///< Of the first column, which is the one that most ports use.
  };

  static FUSDE_FORMULA int thread() { return static_cast<int>(threadIdx.x); }
  FUSDE_FORMULA int threads() const { return layout_.warps * kWarpSize; }
  FUSDE_FORMULA int row_of(int side) const { return warp_ * kWarpRows + 2 * lane_in_group() + side; }
  FUSDE_FORMULA bool has_row(const WarpInstruction& op, int side) const {
    return op.rows == op.warps * kWarpRows || row_of(side) < op.rows;
  }

  // An iteration's entry is read during the one before it.
  FUSDE_FORMULA void look_ahead() {
    next_.phase = arguments_.phases;
    if (--iterations_left_ < 0) return;
    const int index = arguments_.backwards != 0 ? iterations_left_ : arguments_.iteration_count - 1 - iterations_left_;
    next_.entry = arguments_.iterations + 1LL * index * (1 + arguments_.columns);
    next_.phase = next_.entry[0];
    next_.row = next_.entry[arguments_.columns > 0 ? 1 : 0];
  }

  FUSDE_FORMULA void wait() {
    __syncthreads();
    // Otherwise the compiler would hold the weights in registers from one stage to the next.
    weights_at_ = opaque(weights_at_);
  }

  template <class T>
  FUSDE_FORMULA T& memory(int address) const {
    if (!Code::kSpills || address < layout_.shared_floats) return *reinterpret_cast<T*>(shared_ + address);
    return *reinterpret_cast<T*>(arguments_.spilled + 1LL * blockIdx.x * layout_.spilled_floats +
                                 (address - layout_.shared_floats));
  }

  FUSDE_FORMULA Quad& held(int index) {
    if constexpr (Code::kRegisters > 0) {
      return registers_[index];
    } else {
      return memory<Quad>(layout_.registers_at + 4 * (index * threads() + thread()));
    }
  }

  FUSDE_FORMULA int address(const WarpInstruction& op, int row, int term = 0) const {
    return op.stride == kListed ? arguments_.tables[op.at + term * op.rows + row] : op.at + row * op.stride;
  }

  // `read(address)` gives one row of this thread's two paths.
  template <class Read>
  FUSDE_FORMULA Quad by_rows(const WarpInstruction& op, const Read& read) const {
    const Pair left = has_row(op, 0) ? read(address(op, row_of(0))) : Pair{};
    const Pair right = has_row(op, 1) ? read(address(op, row_of(1))) : Pair{};
    return {{left.at[0], right.at[0], left.at[1], right.at[1]}};
  }

  template <class Write>
  FUSDE_FORMULA void put_rows(const WarpInstruction& op, const Write& put) {
    const Quad x = held(op.a);
    if (has_row(op, 0)) put(address(op, row_of(0)), Pair{{x.at[0], x.at[2]}});
    if (has_row(op, 1)) put(address(op, row_of(1)), Pair{{x.at[1], x.at[3]}});
  }

  FUSDE_FORMULA Quad gather(const WarpInstruction& op, int offset) const {
    return by_rows(op, [&](int at) { return memory<Pair>(offset + at + 2 * lane_group()); });
  }

  FUSDE_FORMULA bool in_batch(int path) const { return first_ + path < arguments_.batch; }
  /// Places past the batch repeat its last path, so they stay finite.
  FUSDE_FORMULA long long source_path(int path) const { return in_batch(path) ? first_ + path : arguments_.batch - 1; }
  FUSDE_FORMULA int port_row(const WarpInstruction& op) const {
    return op.column < 0 ? 0 : op.column == 0 ? now_.row : now_.entry[1 + op.column];
  }

  FUSDE_FORMULA Quad load(const WarpInstruction& op, bool by_path) const {
    const PortView& port = arguments_.port(op.port);
    const float* row = port.data + port_row(op) * port.row_stride;
    const auto number = [&](int path, int at) {
      return op.flag != 0 && !in_batch(path) ? 0.0F : row[(by_path ? source_path(path) * port.path_stride : 0) + at];
    };
    return by_rows(op, [&](int at) { return Pair{{number(lane_group(), at), number(lane_group() + 8, at)}}; });
  }

  template <class Put>
  FUSDE_FORMULA void store(const WarpInstruction& op, const Put& put) {
    const PortView& port = arguments_.port(op.port);
    float* row = port.data + port_row(op) * port.row_stride + (first_ + lane_group()) * port.path_stride;
    put_rows(op, [&](int at, Pair x) {
      if (in_batch(lane_group())) put(row + at, x.at[0]);
      if (in_batch(lane_group() + 8)) put(row + 8 * port.path_stride + at, x.at[1]);
    });
  }

  // Checkpoints are [groups, numbers, kTile].
  FUSDE_FORMULA float* checkpoints(const WarpInstruction& op) const {
    return arguments_.port(op.port).data + first_ * arguments_.checkpoint_size + checkpoint_ * kTile;
  }
  FUSDE_FORMULA Pair& checkpoint(const WarpInstruction& op, int at) const {
    return reinterpret_cast<Pair*>(checkpoints(op) + at * kTile)[lane_group()];
  }

  // Going backwards, the next iteration's are fetched into the second-level cache meanwhile.
  FUSDE_FORMULA void move_checkpoint(const WarpInstruction& op) {
    checkpoint_ += op.count;
    for (int row = 2 + 2 * thread(); row <= -op.count && row <= checkpoint_; row += 2 * threads())
      prefetch(checkpoints(op) - row * kTile);
  }

  FUSDE_FORMULA float* own_sums() const { return arguments_.sums + blockIdx.x * arguments_.sum_floats; }

  FUSDE_FORMULA void add_shared(const WarpInstruction& op) {
    const PortView& port = arguments_.port(op.port);
    const Quad x = held(op.a);
#pragma unroll
    for (int side = 0; side < 2; ++side) {
      float total = x.at[side] + x.at[2 + side];
#pragma unroll
      for (int lanes = 4; lanes < kWarpSize; lanes *= 2) total += __shfl_xor_sync(~0U, total, lanes);
      if (lane_group() == 0 && has_row(op, side))
        add_to_memory(own_sums() + port.path_stride + port_row(op) * port.row_stride + address(op, row_of(side)),
                      total);
    }
  }

  // The four lanes that have a path share out each row's terms.
  FUSDE_FORMULA Quad reduce(const WarpInstruction& op) const {
    Quad result{};
    for (int row = warp_ * kWarpRows; row < op.rows && row < (warp_ + 1) * kWarpRows; ++row) {
      Pair total{};
#pragma unroll 8
      for (int first = 0; first < op.count; first += 4) {
        const int term = first + lane_in_group();
        if (op.count % 4 != 0 && term >= op.count) continue;
        const int at = address(op, row, term) + (op.stride == kListed ? 0 : term * op.term_stride);
        const Pair x = memory<Pair>(at + 2 * lane_group());
        total = {{total.at[0] + x.at[0], total.at[1] + x.at[1]}};
      }
#pragma unroll
      for (int half = 0; half < 2; ++half) {
        float sum = total.at[half] + __shfl_xor_sync(~0U, total.at[half], 1);
        sum += __shfl_xor_sync(~0U, sum, 2);
        if (row == row_of(0)) result.at[2 * half] = sum;
        if (row == row_of(1)) result.at[2 * half + 1] = sum;
      }
    }
    return result;
  }

  template <class Function>
  FUSDE_FORMULA Quad each(const WarpInstruction& op, int operands, const Function& function) {
    const Quad a = operands > 0 ? held(op.a) : Quad{};
    const Quad b = operands > 1 ? held(op.b) : Quad{};
    Quad c = operands > 2 ? held(op.c) : Quad{};
#pragma unroll
    for (int i = 0; i < 4; ++i) c.at[i] = function(a.at[i], b.at[i], c.at[i]);
    return c;
  }

  FUSDE_FORMULA Quad plainly(MapOp map, const WarpInstruction& op) {
    return each(op, operand_count(map),
                [&, map](float a, float b, float c) { return map_element(map, a, b, c, op.alpha, op.beta); });
  }

  // The activations have faster formulas, and the commonest ops dispatch once for all four numbers.
  FUSDE_FORMULA Quad elementwise(MapOp map, const WarpInstruction& op) {
    switch (map) {
      case MapOp::kTanh: return each(op, 1, [](float a, float, float) { return tanh_of(a); });
      case MapOp::kSigmoid: return each(op, 1, [](float a, float, float) { return sigmoid_of(a); });
      case MapOp::kSoftplus: return each(op, 1, [](float a, float, float) { return softplus_of(a); });
      case MapOp::kSilu: return each(op, 1, [&](float a, float, float) { return silu_of(a, op.alpha); });
      case MapOp::kSiluSlope: return each(op, 1, [&](float a, float, float) { return silu_slope_of(a, op.alpha); });
      case MapOp::kCopy: return held(op.a);
      case MapOp::kCombine: return plainly(MapOp::kCombine, op);
      case MapOp::kMultiply: return plainly(MapOp::kMultiply, op);
      case MapOp::kMulAdd: return plainly(MapOp::kMulAdd, op);
      case MapOp::kTanhSlope: return plainly(MapOp::kTanhSlope, op);
      default: return plainly(map, op);
    }
  }

  // Rows past the end are zeros, since a product would spread whatever they hold.
  FUSDE_FORMULA void put_split(const WarpInstruction& op) {
    Quad x = held(op.a);
#pragma unroll
    for (int i = 0; i < 4; ++i) x.at[i] = has_row(op, i % 2) ? x.at[i] : 0.0F;
    const int at = op.at + warp_ / 2 * kTileFloats + 4 * lane();
    const auto [high, low] = op.flag != 0 ? transposed(split(x)) : split(x);
    const auto put = [&](int half, uint2 words) {
      if (op.flag == 0) {
        memory<uint2>(half + 2 * (warp_ % 2)) = words;
      } else {
        memory<unsigned>(half + warp_ % 2) = words.x;
        memory<unsigned>(half + warp_ % 2 + 2) = words.y;
      }
    };
    put(at, high);
    put(at + kFragmentFloats, low);
  }

  FUSDE_FORMULA SplitTile split_tile(const WarpInstruction& op, int tile) const {
    const int at = op.at + tile * kTileFloats + 4 * lane();
    return {memory<uint4>(at), memory<uint4>(at + kFragmentFloats)};
  }

  template <class Fragment>
  FUSDE_FORMULA ProductSum products(const WarpInstruction& op, const Fragment& fragment) const {
    ProductSum sum;
#pragma unroll 8
    for (int tile = 0; tile < op.count; ++tile) sum.add(split_tile(op, tile), fragment(tile), layout_.coarse != 0);
    return sum;
  }

  // Each lane gives ldmatrix the address of one row, of 16 bytes, in one of the four blocks.
  FUSDE_FORMULA ProductSum products(const WarpInstruction& op) const {
    const WarpWeights& place = op.weights;
    if (place.home_end > layout_.shared_fragments) {
      const uint4* own = arguments_.weights + (place.at + warp_ * op.count) * kWarpSize + lane();
      return products(op, [&](int tile) { return own[tile * kWarpSize]; });
    }
    const uint4* home = dynamic_shared() + weights_at_ + place.home * kWarpSize;
    if (place.home_depth == 0) {
      const uint4* own = home + warp_ * op.count * kWarpSize + lane();
      return products(op, [&](int tile) { return load_blocks<false>(own + tile * kWarpSize); });
    }
    const uint4* own = home + (lane() / 8 % 2 * place.home_depth + warp_ / 2) * kWarpSize + lane() / 16 * 16 +
                       warp_ % 2 * 8 + lane() % 8;
    return products(op, [&](int tile) { return load_blocks<true>(own + 2 * tile * place.home_depth * kWarpSize); });
  }

  FUSDE_FORMULA Quad dense(const WarpInstruction& op) {
    const ProductSum sum = products(op);
    Quad result{{sum[0], sum[1], sum[2], sum[3]}};
    if (op.c < 0 && op.weights.biases < 0) return result;
    const Pair bias = op.c < 0 ? memory<Pair>(op.weights.biases + row_of(0)) : Pair{};
    const Quad start = op.c < 0 ? Quad{{bias.at[0], bias.at[1], bias.at[0], bias.at[1]}} : held(op.c);
#pragma unroll
    for (int i = 0; i < 4; ++i) result.at[i] += start.at[i];
    return result;
  }

  // One thread owns each sum, so adding atomically is only a way not to wait for the memory.
  FUSDE_FORMULA void add_gradient(const WarpInstruction& op, int tile, Quad sum) const {
    const int fragment = op.weights.at + tile * op.weights.stride + warp_;
    if (op.count >= tile * kTile + 8 || tile * kTile + lane_group() < op.count)
      add_to_memory(own_sums() + fragment * kFragmentFloats + 4 * lane(), sum.at);
  }

  FUSDE_FORMULA void outer(const WarpInstruction& op) {
    const SplitQuad u = transposed(split(held(op.a)));
#pragma unroll 32
    for (int tile = 0; tile * kTile < op.count; ++tile) {
      const Quad sum = outer_product(split_tile(op, tile), u);
      if (op.out < 0) add_gradient(op, tile, sum);
#pragma unroll
      for (int i = 0; op.out >= 0 && i < 4; ++i) held(op.out + tile).at[i] += sum.at[i];
    }
  }

  FUSDE_FORMULA void flush(const WarpInstruction& op) {
#pragma unroll 32
    for (int tile = 0; tile * kTile < op.count; ++tile) add_gradient(op, tile, held(op.out + tile));
  }

  // The register holds one more than the number of the window of steps that is there.
  FUSDE_FORMULA void draw_ahead(const WarpInstruction& op) {
    const int window = port_row(op) / op.count;
    if (__float_as_uint(held(op.a).at[0]) == window + 1U) return;
    held(op.a).at[0] = __uint_as_float(window + 1U);
    const NoiseSource& noise = arguments_.noise[op.port];
    const int blocks = ceil_div(op.rows, 4);
    __syncthreads();
#pragma unroll 1
    for (int job = thread() / kTile; job < op.count * blocks; job += threads() / kTile) {
      const int place = thread() % kTile;
      const int step = job / blocks;
      if (window * op.count + step >= noise.steps) break;
      noise.draw(
          source_path(place / 2 + place % 2 * 8), window * op.count + step, job % blocks, op.rows,
          [&](int channel, float x) { memory<float>(op.at + (step * op.rows + channel) * kRowPitch + place) = x; });
    }
    __syncthreads();
  }

  const ScanArguments& arguments_;
  WarpLayout layout_;
  float* shared_;
  int warp_ = warp_uniform(thread() / kWarpSize);
  int weights_at_ = layout_.shared_floats / 4;  ///< In uint4.
  long long first_ = 0;
  long long checkpoint_ = 0;
  int iterations_left_ = 0;
  Iteration now_{};
  Iteration next_{};
  Quad registers_[Code::kRegisters > 0 ? Code::kRegisters : 1];
};

template <bool kSpillsMemory>
struct StoredCode {
  static constexpr int kRegisters = 0;
  static constexpr bool kSpills = kSpillsMemory;

  static FUSDE_FORMULA WarpLayout layout(const ScanArguments& arguments) { return arguments.layout; }

  static FUSDE_FORMULA void run(const ScanArguments& arguments, ScanBlock<StoredCode>& block) {
    for (int stretch = arguments.phases + 1;; stretch = block.next_stretch()) {
      const int end = arguments.stretches[stretch + 1];
#pragma unroll 1
      for (int index = arguments.stretches[stretch]; index < end; ++index) {
        const WarpInstruction op = arguments.instructions[index];
        if (block.warp() < op.warps) block.perform(op.opcode, op.op, op);
      }
      if (stretch == arguments.phases) return;
    }
  }
};

}  // namespace fusde::FUSDE_CUDA_NAMESPACE
