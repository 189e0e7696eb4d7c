// Gives a scan's steps their registers, their working memory and their places among the weights.
#include "warp/listing.hpp"

#include <algorithm>
#include <map>
#include <utility>

#include <fusde/kernels/portable.hpp>

#include "program/first_fit.hpp"
#include "program/listing.hpp"
#include "program/schedule.hpp"
#include "warp/order.hpp"
#include "warp/steps.hpp"

namespace fusde {
namespace {

// Gradients up to this size are summed in registers, and larger ones in each block's share of the device's memory.
constexpr int kMostSummedTiles = 24;
constexpr int kSummedTileRows = 64;

int rows_of(const Matrix& panel) { return static_cast<int>(panel.rows.size()); }
int lines_of(const Matrix& panel) {
  return static_cast<int>(panel.columns.size()) + (panel.bias_port != kAbsent ? 1 : 0);
}
int depth_of(const Matrix& panel) { return ceil_div(lines_of(panel), kTile); }
int weight_fragments(const Matrix& panel) { return 2 * ceil_div(rows_of(panel), kTile) * depth_of(panel); }

class Assembler {
 public:
  Assembler(const ScanProgram& program, int most_warps)
      : program_(program), steps_(warp_steps(program, most_warps)), registers_(steps_.registers, kAbsent) {
    listing_.warps = steps_.warps;
    listing_.floats = steps_.resident_floats;
    listing_.tables = steps_.biases;
    listing_.biases = static_cast<int>(steps_.biases.size()) / 2;
  }

  WarpListing run() {
    for (std::vector<WarpStep>& phase : steps_.phases) phase = ordered(std::move(phase));
    place_residents();
    place_weights();
    place_gradients();
    resident_registers_ = listing_.registers;
    for (std::size_t i = 0; i < steps_.phases.size(); ++i)
      add_stretch(steps_.phases[i], program_.phases[i].checkpoint_size);
    // The last phase was the closing, so these join it.
    for (const WarpInstruction& flush : flushes_) add(flush);
    add_stretch(steps_.opening, 0);
    for (const WarpInstruction& flush : flushes_) {
      for (int tile = 0; tile < ceil_div(flush.count, kTile); ++tile)
        add({.rows = flush.rows, .out = flush.out + tile});
    }
    listing_.stretches.push_back(static_cast<int>(listing_.instructions.size()));
    return std::move(listing_);
  }

 private:
  void place_residents() {
    std::vector<bool> used(registers_.size());
    for (const std::vector<WarpStep>& phase : steps_.phases) {
      for (const WarpStep& step : phase) {
        for (const int index : {step.op.out, step.op.a, step.op.b, step.op.c}) {
          if (index != kAbsent) used[index] = true;
        }
      }
    }
    std::erase_if(steps_.opening, [&](const WarpStep& step) { return !used[step.op.out]; });
    for (const WarpStep& step : steps_.opening) registers_[step.op.out] = listing_.registers++;
  }

  Panel listed(const Matrix& matrix, int at) {
    const Panel panel{at,          rows_of(matrix),  static_cast<int>(matrix.columns.size()),
                      matrix.port, matrix.bias_port, static_cast<int>(listing_.tables.size())};
    for (const Ids* list : {&matrix.rows, &matrix.columns, &matrix.biases})
      listing_.tables.insert(listing_.tables.end(), list->begin(), list->end());
    return panel;
  }

  template <class Visit>
  void for_each(WarpOpcode opcode, const Visit& visit) {
    for (std::vector<WarpStep>& phase : steps_.phases) {
      for (WarpStep& step : phase) {
        if (step.op.opcode == opcode) visit(step);
      }
    }
  }

  void place_weights() {
    const std::vector<Matrix>& panels = steps_.weights;
    Ids originals;
    std::map<int, int> home_of;
    for_each(WarpOpcode::kDense, [&](const WarpStep& step) {
      if (home_of.contains(step.panel)) return;
      const Matrix transposed{panels[step.panel].port, panels[step.panel].columns, panels[step.panel].rows};
      const auto twin = std::ranges::find_if(originals, [&](int other) { return panels[other] == transposed; });
      home_of[step.panel] = twin != originals.end() ? *twin : originals.emplace_back(step.panel);
    });
    std::map<int, int> places;
    const auto place = [&](int panel) {
      if (!places.try_emplace(panel, listing_.weight_fragments).second) return;
      listing_.weights.push_back(listed(panels[panel], listing_.weight_fragments));
      listing_.weight_fragments += weight_fragments(panels[panel]);
    };
    std::ranges::for_each(originals, place);
    listing_.home_fragments = listing_.weight_fragments;
    for_each(WarpOpcode::kDense, [&](WarpStep& step) {
      place(step.panel);
      const int home = home_of[step.panel];
      WarpWeights& weights = step.op.weights;
      weights.home = weights.at = places[step.panel] + step.first_row / kWarpRows * step.op.count;
      weights.home_end = weights.at + ceil_div(step.op.rows, kWarpRows) * step.op.count;
      if (home == step.panel) return;
      weights.home = places[home] + step.first_row / kTile;
      weights.home_end = places[home] + weight_fragments(panels[home]);
      weights.home_depth = depth_of(panels[home]);
    });
  }

  void place_gradients() {
    int tiles = 0;
    for (const Matrix& panel : steps_.gradients) {
      listing_.gradients.push_back(listed(panel, listing_.gradient_fragments));
      listing_.gradient_fragments += ceil_div(rows_of(panel), kWarpRows) * depth_of(panel);
      tiles += ceil_div(rows_of(panel), kSummedTileRows) * depth_of(panel);
    }
    find_rounds();
    for_each(WarpOpcode::kOuter, [&](WarpStep& step) {
      const Panel& panel = listing_.gradients[step.panel];
      step.op.weights = {panel.at + step.first_row / kWarpRows, ceil_div(panel.rows, kWarpRows)};
      if (tiles > kMostSummedTiles || sums_.contains(step.op.weights.at)) return;
      sums_[step.op.weights.at] = listing_.registers;
      flushes_.push_back({.opcode = WarpOpcode::kFlush,
                          .rows = step.op.rows,
                          .out = listing_.registers,
                          .count = step.op.count,
                          .weights = step.op.weights});
      listing_.registers += ceil_div(step.op.count, kTile);
    });
  }

  void find_rounds() {
    std::map<int, Ids> last_panel;
    int round_start = 0;
    for (int index = 0; index < std::ssize(steps_.gradients); ++index) {
      const Matrix& panel = steps_.gradients[index];
      bool meets = false;
      const auto mark = [&](int port, const Ids& rows, const Ids& columns) {
        if (rows.empty() || columns.empty()) return;
        Ids& marks = last_panel.try_emplace(port, program_.ports[port].size, kAbsent).first->second;
        for (const int row : rows) {
          for (const int column : columns) meets = std::exchange(marks.at(row + column), index) >= round_start || meets;
        }
      };
      mark(panel.port, panel.rows, panel.columns);
      mark(panel.bias_port, panel.biases, {0});
      if (meets && index > round_start) listing_.rounds.push_back(round_start = index);
    }
    if (!steps_.gradients.empty()) listing_.rounds.push_back(static_cast<int>(steps_.gradients.size()));
  }

  void add(WarpInstruction op) {
    const bool fills_tiles = op.opcode == WarpOpcode::kSplit;
    op.warps = op.opcode >= WarpOpcode::kDrawAhead ? listing_.warps
               : fills_tiles                       ? 2 * ceil_div(op.rows, kTile)
                                                   : ceil_div(op.rows, kWarpRows);
    if (op.opcode == WarpOpcode::kAddShared) position_in(listing_.shared_gradients, op.port);
    listing_.instructions.push_back(op);
  }

  void add_stretch(const std::vector<WarpStep>& steps, int checkpoint_size) {
    listing_.stretches.push_back(static_cast<int>(listing_.instructions.size()));
    const WarpInstruction move{.opcode = WarpOpcode::kMoveCheckpoint,
                               .count = program_.backwards ? -checkpoint_size : checkpoint_size,
                               .port = static_cast<int>(program_.ports.size()) - 1};
    if (move.count < 0) add(move);
    const std::map<int, int> exchanges = place_exchanges(steps);
    place_registers(steps);
    for (const WarpStep& step : steps) {
      WarpInstruction op = step.op;
      for (int* index : {&op.out, &op.a, &op.b, &op.c}) *index = *index == kAbsent ? kAbsent : registers_[*index];
      if (op.opcode == WarpOpcode::kOuter && !sums_.empty()) op.out = sums_.at(op.weights.at);
      Ids addresses;
      for (const auto& [offset, exchange] : step.addresses)
        addresses.push_back(offset + (exchange == kAbsent ? 0 : exchanges.at(exchange)));
      if (!addresses.empty()) describe(addresses, op);
      add(op);
    }
    if (move.count > 0) add(move);
  }

  // By strides if they have them.
  void describe(const Ids& addresses, WarpInstruction& op) {
    const int count = static_cast<int>(addresses.size());
    op.at = addresses.front();
    if (count == 1) return;
    op.stride = op.rows > 1 ? addresses[1] - op.at : 0;
    if (count > op.rows) op.term_stride = addresses[op.rows] - op.at;
    for (int i = 0; i < count; ++i) {
      if (addresses[i] == op.at + i % op.rows * op.stride + i / op.rows * op.term_stride) continue;
      op.at = static_cast<int>(listing_.tables.size());
      op.stride = kListed;
      listing_.tables.insert(listing_.tables.end(), addresses.begin(), addresses.end());
      return;
    }
  }

  void place_registers(const std::vector<WarpStep>& steps) {
    std::map<int, std::size_t> last_use;
    for (std::size_t at = 0; at < steps.size(); ++at) {
      for (const int index : {steps[at].op.a, steps[at].op.b, steps[at].op.c}) {
        if (index != kAbsent && registers_[index] == kAbsent) last_use[index] = at;
      }
    }
    FirstFit file;
    for (std::size_t at = 0; at < steps.size(); ++at) {
      const WarpInstruction& op = steps[at].op;
      for (const int index : {op.a, op.b, op.c}) {
        if (last_use.contains(index) && last_use[index] == at) file.release(registers_[index] - resident_registers_);
      }
      if (last_use.contains(op.out)) registers_[op.out] = resident_registers_ + file.claim(1);
    }
    listing_.registers = std::max(listing_.registers, resident_registers_ + file.peak());
  }

  // An exchange's memory is free again after the first barrier that follows its last use.
  std::map<int, int> place_exchanges(const std::vector<WarpStep>& steps) {
    std::map<int, std::size_t> last_use;
    for (std::size_t at = 0; at < steps.size(); ++at) {
      for (const WarpStep::Address& address : steps[at].addresses) last_use[address.exchange] = at;
    }
    FirstFit memory;
    std::map<int, int> places;
    Ids live;
    for (std::size_t at = 0; at < steps.size(); ++at) {
      if (steps[at].op.opcode == WarpOpcode::kBarrier) {
        std::erase_if(live, [&](int exchange) {
          if (last_use[exchange] < at) memory.release(places[exchange] - steps_.resident_floats);
          return last_use[exchange] < at;
        });
      }
      for (const auto& [offset, exchange] : steps[at].addresses) {
        if (exchange == kAbsent || places.contains(exchange)) continue;
        places[exchange] = steps_.resident_floats + memory.claim(std::max(4, steps_.exchanges[exchange]));
        live.push_back(exchange);
      }
    }
    listing_.floats = std::max(listing_.floats, steps_.resident_floats + memory.peak());
    return places;
  }

  const ScanProgram& program_;
  WarpSteps steps_;
  WarpListing listing_;
  Ids registers_;  ///< For each of the steps' own.
  int resident_registers_ = 0;
  std::map<int, int> sums_;  ///< The first register for a place among the gradients.
  std::vector<WarpInstruction> flushes_;
};

}  // namespace

WarpListing compile_for_warps(ScanProgram program, int most_warps) {
  return Assembler(simplified(std::move(program)), most_warps).run();
}

WarpLayout WarpListing::layout(std::size_t shared_bytes, bool real_registers, bool shares_weights, bool coarse) const {
  const int room = static_cast<int>(shared_bytes / sizeof(float)) / kFragmentFloats;
  const int registers_at = ceil_div(floats, kFragmentFloats);
  const int wanted = registers_at + (real_registers ? 0 : registers * warps);
  const int shared = std::min(wanted, room);
  return {warps,
          shared * kFragmentFloats,
          (wanted - shared) * kFragmentFloats,
          registers_at * kFragmentFloats,
          shares_weights ? std::min(home_fragments, room - shared) : 0,
          coarse ? 1 : 0};
}

}  // namespace fusde
