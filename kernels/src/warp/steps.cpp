// Turns a scan's nodes into steps on a register each.
#include "warp/steps.hpp"

#include <algorithm>
#include <functional>
#include <map>
#include <utility>

#include <fusde/kernels/portable.hpp>

#include "program/listing.hpp"
#include "program/schedule.hpp"
#include "warp/segments.hpp"

namespace fusde {
namespace {

using Kind = Node::Kind;
using Role = Port::Role;
using Address = WarpStep::Address;

// Gathering a few short runs into one would cost a barrier.
constexpr int kMostShortRuns = 4;

std::vector<Address> addresses_at(int offset, const Ids& positions) {
  std::vector<Address> addresses;
  for (const int position : positions) addresses.push_back({offset + position});
  return addresses;
}

class StepWriter {
 public:
  StepWriter(const ScanProgram& program, const std::vector<std::vector<Node>>& orders, int most_warps)
      : program_(program), graph_(program.graph), segments_(program, orders) {
    result_.warps = warps_for(orders, most_warps);
    for (const Ids& carried : program.carried) {
      const Node& node = graph_.node_of(carried.front());
      for (const Ids& slot : slots_of(node))
        held_[node.first + slot.front()] = {add_value({{.rows = size_of(slot)}}, true), size_of(slot)};
    }
    for (const std::vector<Node>& order : orders) {
      for (const Node& node : order) {
        if (node.biased && node.kind == Kind::kDense) place_biases(node);
      }
    }
    result_.resident_floats = size_of(result_.biases) / 2;
    for (std::size_t i = 0; i < orders.size(); ++i) write_phase(orders[i], program.phases[i]);
  }

  WarpSteps result() && { return std::move(result_); }

 private:
  // A register, and how many consecutive Ids it holds.
  struct Held {
    int index;
    int rows;
  };

  struct Exchange {
    int index;
    Ids writers;
  };

  struct Ring {
    WarpStep refill;
    int phase = kAbsent;  ///< The last that refills it.
  };

  // What a phase has already moved.
  struct Moved {
    std::map<Ids, int> fetched;
    std::map<int, int> exchange_of_node;
    std::map<Id, int> scatter_of_slot;
    std::map<std::pair<Ids, bool>, Exchange> splits;
    std::map<int, Ids> additions;  ///< The last to each port.
  };

  static int size_of(const Ids& ids) { return static_cast<int>(ids.size()); }
  int capacity() const { return result_.warps * kWarpRows; }
  std::vector<WarpStep>& steps() { return result_.phases.back(); }

  // Even, since two warps fill a split tile.
  int warps_for(const std::vector<std::vector<Node>>& orders, int most_warps) const {
    int rows = 1;
    for (const std::vector<Node>& order : orders) {
      for (const Node& node : order) {
        if (node.kind == Kind::kRead) continue;
        for (const Ids& segment : segments_.of(node)) rows = std::max(rows, size_of(segment));
      }
    }
    return 2 * std::clamp(std::min(ceil_div(rows, kTile), most_warps / 2), 1, kMaxWarps / 2);
  }

  // Calls `each(first, positions)` for as many positions at a time as a register holds.
  void by_slots(const Ids& run, const std::function<void(int first, const Ids& positions)>& each) const {
    for (int first = 0; first < size_of(run); first += capacity())
      each(first, Ids(run.begin() + first, run.begin() + std::min(size_of(run), first + capacity())));
  }

  std::vector<Ids> slots_of(const Node& node) const {
    std::vector<Ids> slots;
    for (const Ids& segment : segments_.of(node))
      by_slots(segment, [&](int /*first*/, const Ids& slot) { slots.push_back(slot); });
    return slots;
  }

  int add_step(WarpStep step) {
    steps().push_back(std::move(step));
    return static_cast<int>(steps().size()) - 1;
  }

  int add_value(WarpStep step, bool resident = false) {
    step.op.out = result_.registers++;
    return (resident ? result_.opening : steps()).emplace_back(std::move(step)).op.out;
  }

  int add_exchange(int floats) {
    result_.exchanges.push_back(floats);
    return size_of(result_.exchanges) - 1;
  }

  void write_phase(const std::vector<Node>& order, const Phase& phase) {
    result_.phases.emplace_back();
    moved_ = {};
    for (const Node& node : order) {
      if (node.kind == Kind::kWrite) write_out(node);
      if (node.kind == Kind::kOuter) write_outer(node);
      if (node.kind == Kind::kDense) write_dense(node);
      if (node.kind != Kind::kMap && node.kind != Kind::kSum) continue;
      for (const Ids& slot : slots_of(node))
        held_[node.first + slot.front()] = {node.kind == Kind::kMap ? map(node, slot) : sum(node, slot), size_of(slot)};
    }
    for (std::size_t i = 0; i < phase.next.size(); ++i) {
      if (phase.next[i].empty()) continue;
      const Node& carried = graph_.node_of(program_.carried[i].front());
      for (const Ids& slot : slots_of(carried)) {
        add_step({.op = {.op = MapOp::kCopy,
                         .rows = size_of(slot),
                         .out = held_.at(carried.first + slot.front()).index,
                         .a = fetch(pick(phase.next[i], slot))},
                  .carries = true});
      }
    }
  }

  // A register that begins with these numbers.
  int fetch(Ids ids) {
    const auto held = held_.find(ids.front());
    if (held != held_.end() && size_of(ids) <= held->second.rows && ids == sequence(ids.front(), size_of(ids)))
      return held->second.index;
    // One register then serves any number of rows.
    if (std::ranges::count(ids, ids.front()) == size_of(ids)) ids.resize(capacity(), Id{ids.front()});
    const Node& node = graph_.node_of(ids.front());
    const bool direct = (node.kind == Kind::kRead || node.kind == Kind::kConstant) &&
                        std::ranges::all_of(ids, [&](Id id) { return &graph_.node_of(id) == &node; });
    const bool resident = direct && is_resident(program_, node);
    std::map<Ids, int>& known = resident ? residents_ : moved_.fetched;
    if (const auto found = known.find(ids); found != known.end()) return found->second;
    WarpStep step = direct ? read(node, ids) : exchanged({.opcode = WarpOpcode::kGather, .rows = size_of(ids)}, ids);
    return known[ids] = add_value(std::move(step), resident);
  }

  WarpStep read(const Node& node, const Ids& ids) {
    if (node.kind == Kind::kConstant) return {{.alpha = static_cast<float>(node.map.alpha), .rows = size_of(ids)}};
    const Port& port = program_.ports[node.place.port];
    WarpStep step{{.opcode = port.role == Role::kCheckpoints ? WarpOpcode::kRestore
                             : port.by_path                  ? WarpOpcode::kLoad
                                                             : WarpOpcode::kLoadShared,
                   .rows = size_of(ids),
                   .port = node.place.port,
                   .column = node.place.column,
                   .flag = port.role == Role::kCotangent},
                  addresses_at(node.place.offset - node.first, ids)};
    if (port.role != Role::kIncrements && port.role != Role::kAreas) return step;
    const WarpStep& refill = ring_for(node.place);
    step.op.opcode = WarpOpcode::kDrawn;
    step.op.count = refill.op.count;
    step.op.term_stride = port.size * kRowPitch;
    for (Address& address : step.addresses) address.offset = refill.op.at + address.offset * kRowPitch;
    return step;
  }

  // Noise is drawn for as many steps at a time as keep all the threads busy.
  const WarpStep& ring_for(const Place& place) {
    const Port& port = program_.ports[place.port];
    const auto [found, added] = rings_.try_emplace({place.port, place.column});
    auto& [refill, phase] = found->second;
    if (added) {
      refill.op = {.opcode = WarpOpcode::kDrawAhead,
                   .rows = port.size,
                   .a = add_value({{.rows = capacity()}}, true),
                   .at = result_.resident_floats,
                   .count = std::max(1, result_.warps * kWarpSize / (kTile * ceil_div(port.size, 4))),
                   .port = port.role == Role::kAreas ? 1 : 0,
                   .column = place.column};
      result_.resident_floats += refill.op.count * port.size * kRowPitch;
    }
    if (std::exchange(phase, static_cast<int>(result_.phases.size())) != std::ssize(result_.phases)) add_step(refill);
    return refill;
  }

  // A step that reads these numbers from working memory, where their registers are first scattered.
  WarpStep exchanged(const WarpInstruction& op, const Ids& ids) {
    WarpStep step{op};
    for (const Id id : ids) {
      const Node& node = graph_.node_of(id);
      const auto [entry, added] = moved_.exchange_of_node.try_emplace(graph_.owner(id));
      if (added) entry->second = add_exchange(node.size * kRowPitch);
      step.addresses.push_back({(id - node.first) * kRowPitch, entry->second});
      const int writer = scatter(id, entry->second);
      if (std::ranges::count(step.awaited, writer) == 0) step.awaited.push_back(writer);
    }
    return step;
  }

  int scatter(Id id, int exchange) {
    const Node& node = graph_.node_of(id);
    Id first = id - (id - node.first) % capacity();
    int rows = std::min(capacity(), node.first + node.size - first);
    if (node.kind != Kind::kRead && node.kind != Kind::kConstant) {
      const auto held = std::prev(held_.upper_bound(id));
      first = held->first;
      rows = held->second.rows;
    }
    if (const auto found = moved_.scatter_of_slot.find(first); found != moved_.scatter_of_slot.end())
      return found->second;
    WarpStep step{{.opcode = WarpOpcode::kScatter, .rows = rows, .a = fetch(sequence(first, rows))}};
    for (int row = 0; row < rows; ++row) step.addresses.push_back({(first - node.first + row) * kRowPitch, exchange});
    return moved_.scatter_of_slot[first] = add_step(std::move(step));
  }

  int map(const Node& node, const Ids& slot) {
    const auto operand = [&](int k) {
      return k < operand_count(node.map.op) ? fetch(pick(node.operands.at(k), slot)) : kAbsent;
    };
    return add_value({{.op = node.map.op,
                       .alpha = static_cast<float>(node.map.alpha),
                       .beta = static_cast<float>(node.map.beta),
                       .rows = size_of(slot),
                       .a = operand(0),
                       .b = operand(1),
                       .c = operand(2)}});
  }

  int sum(const Node& node, const Ids& slot) {
    const auto term = [&](int operand, int index) {
      return pick(node.operands.at(operand), sequence(index * node.size + slot.front(), size_of(slot)));
    };
    if (is_reduction(node)) {
      Ids terms;
      for (int index = 0; index < node.index; ++index) terms = joined(std::move(terms), term(0, index));
      return add_value(exchanged({.opcode = WarpOpcode::kReduce, .rows = size_of(slot), .count = node.index}, terms));
    }
    const bool products = !node.operands[1].empty();
    int total = kAbsent;
    for (int index = 0; index < node.index; ++index) {
      WarpInstruction op{.alpha = 1, .beta = 1, .rows = size_of(slot), .a = fetch(term(0, index))};
      if (products) {
        op.op = index == 0 ? MapOp::kMultiply : MapOp::kMulAdd;
        op.b = fetch(term(1, index));
        op.c = total;
      } else {
        op.op = index == 0 ? MapOp::kCopy : MapOp::kCombine;
        op.b = total;
      }
      total = add_value({op});
    }
    return total;
  }

  const Exchange& split(const Ids& ids, bool transposed) {
    const auto [entry, added] = moved_.splits.try_emplace({ids, transposed});
    Exchange& exchange = entry->second;
    if (!added) return exchange;
    exchange.index = add_exchange(ceil_div(size_of(ids), kTile) * kTile * kTile);
    by_slots(ids, [&](int first, const Ids& slot) {
      exchange.writers.push_back(
          add_step({{.opcode = WarpOpcode::kSplit, .rows = size_of(slot), .a = fetch(slot), .flag = transposed},
                    {{first * kTile, exchange.index}}}));
    });
    return exchange;
  }

  void place_biases(const Node& node) {
    const Matrix& matrix = graph_.matrices()[node.index];
    for (const Ids& segment : segments_.of(node)) {
      Ids offsets = pick(matrix.biases, segment);
      if (!biases_.try_emplace({matrix.bias_port, offsets}, size_of(result_.biases) / 2).second) continue;
      offsets.resize(std::size_t{1} * ceil_div(size_of(offsets), kWarpRows) * kWarpRows, Id{offsets.back()});
      for (const int offset : offsets) result_.biases.insert(result_.biases.end(), {matrix.bias_port, offset});
    }
  }

  void write_dense(const Node& node) {
    const Matrix& matrix = graph_.matrices()[node.index];
    std::vector<Ids> runs = segments_.runs(node.operands[0], kMostShortRuns);
    if (runs.empty()) runs.emplace_back();
    for (const Ids& segment : segments_.of(node)) {
      const int biases = node.biased ? biases_.at({matrix.bias_port, pick(matrix.biases, segment)}) : kAbsent;
      for (const Ids& run : runs) {
        const Exchange& x = split(pick(node.operands[0], run), false);
        const int panel =
            position_in(result_.weights, {matrix.port, pick(matrix.rows, segment), pick(matrix.columns, run)});
        const bool begins = &run == &runs.front();
        by_slots(segment, [&](int first, const Ids& slot) {
          Held& total = held_[node.first + slot.front()];
          total = {add_value({{.opcode = WarpOpcode::kDense,
                               .rows = size_of(slot),
                               .c = begins ? kAbsent : total.index,
                               .count = ceil_div(size_of(run), kTile),
                               .weights = {.biases = begins && node.biased ? biases + first : kAbsent}},
                              {{0, x.index}},
                              x.writers,
                              panel,
                              first}),
                   size_of(slot)};
        });
      }
    }
  }

  void write_outer(const Node& node) {
    const Matrix& matrix = graph_.matrices()[node.index];
    const Ids inputs = node.biased ? joined(node.operands[0], {kOne}) : node.operands[0];
    for (Ids lines : segments_.runs(inputs, 1)) {
      const int count = size_of(lines);
      const Exchange& x = split(pick(inputs, lines), true);
      const bool has_bias = node.biased && lines.back() == size_of(inputs) - 1;
      if (has_bias) lines.pop_back();
      for (const Ids& run : segments_.runs(node.operands[1], kMostShortRuns)) {
        const int panel = position_in(
            result_.gradients, {matrix.port, pick(matrix.rows, run), pick(matrix.columns, lines),
                                has_bias ? matrix.bias_port : kAbsent, has_bias ? pick(matrix.biases, run) : Ids()});
        by_slots(run, [&](int first, const Ids& slot) {
          add_step({{.opcode = WarpOpcode::kOuter,
                     .rows = size_of(slot),
                     .a = fetch(pick(node.operands[1], slot)),
                     .count = count},
                    {{0, x.index}},
                    x.writers,
                    panel,
                    first});
        });
      }
    }
  }

  void write_out(const Node& node) {
    const Port& port = program_.ports[node.place.port];
    const WarpOpcode opcode = port.role == Role::kCheckpoints ? WarpOpcode::kSave
                              : port.role == Role::kOutput    ? WarpOpcode::kStore
                              : port.by_path                  ? WarpOpcode::kAdd
                                                              : WarpOpcode::kAddShared;
    // Two additions may meet in memory, and their order decides the bits.
    const Ids earlier = std::exchange(moved_.additions[node.place.port], {});
    for (const Ids& run : segments_.runs(node.operands[0], kMostShortRuns)) {
      by_slots(run, [&](int /*first*/, const Ids& slot) {
        const int step = add_step({{.opcode = opcode,
                                    .rows = size_of(slot),
                                    .a = fetch(pick(node.operands[0], slot)),
                                    .port = node.place.port,
                                    .column = node.place.column},
                                   addresses_at(node.place.offset, slot),
                                   earlier});
        if (port.role == Role::kGradient) moved_.additions[node.place.port].push_back(step);
      });
    }
  }

  const ScanProgram& program_;
  const Graph& graph_;
  Segments segments_;
  WarpSteps result_;
  std::map<Id, Held> held_;  ///< By its first Id. A phase computes a node again before it reads it.
  std::map<Ids, int> residents_;
  std::map<std::pair<int, Ids>, int> biases_;
  std::map<std::pair<int, int>, Ring> rings_;
  Moved moved_;
};

}  // namespace

WarpSteps warp_steps(const ScanProgram& program, int most_warps) {
  std::vector<std::vector<Node>> orders;
  for (const Phase& phase : program.phases)
    orders.push_back(schedule(program, phase, {.keeps_reduced_products = true}));
  return StepWriter(program, orders, most_warps).result();
}

}  // namespace fusde
