// Gives a scan's nodes their rows of working memory, by liveness, and writes their instructions.
#include <algorithm>
#include <limits>
#include <map>
#include <utility>

#include <fusde/kernels/portable.hpp>

#include "program/first_fit.hpp"
#include "program/listing.hpp"
#include "program/schedule.hpp"

namespace fusde {
namespace {

class Compiler {
 public:
  Compiler(const ScanProgram& program, int paths)
      : program_(program), graph_(program.graph), listing_{paths}, rows_(graph_.nodes().size(), kAbsent) {}

  Listing run() {
    std::vector<std::vector<Node>> orders;
    for (const Phase& phase : program_.phases) orders.push_back(schedule(program_, phase, {.by_level = lone()}));
    const Stretch opening = stretch(0, [&] {
      make_resident({kZero, kOne});
      for (std::size_t i = 0; i < orders.size(); ++i) {
        for (const Node& node : orders[i]) {
          for (const Ids& operand : node.operands) make_resident(operand);
        }
        for (std::size_t k = 0; k < program_.carried.size(); ++k) {
          const Ids& next = program_.phases[i].next[k];
          if (!next.empty()) make_resident(joined(next, program_.carried[k]));
        }
      }
    });
    for (std::size_t i = 0; i < orders.size(); ++i) {
      const Phase& phase = program_.phases[i];
      listing_.stretches.push_back(stretch(phase.checkpoint_size, [&] { compile_phase(orders[i], phase); }));
    }
    listing_.stretches.insert(listing_.stretches.end() - 1, opening);
    // A lone path's last chunk may be read past its end.
    listing_.floats = allocator_.peak() * listing_.paths + kChunk;
    return std::move(listing_);
  }

 private:
  static constexpr int kForever = std::numeric_limits<int>::max();

  bool lone() const { return listing_.paths == 1; }
  int index_of(const Node& node) const { return graph_.owner(node.first); }
  int address(Id id) const { return (rows_[graph_.owner(id)] + id - graph_.node_of(id).first) * listing_.paths; }

  int claim(int size, int multiple = 1) {
    const int unit = lone() ? kChunk : multiple;
    return allocator_.claim(ceil_div(size, unit) * unit);
  }

  template <class Body>
  Stretch stretch(int checkpoint_size, const Body& body) {
    const auto first = static_cast<int>(listing_.instructions.size());
    body();
    return {first, static_cast<int>(listing_.instructions.size()), checkpoint_size};
  }

  void make_resident(const Ids& ids) {
    for (const Id id : ids) {
      const Node& node = graph_.node_of(id);
      if (rows_[graph_.owner(id)] != kAbsent || !is_resident(program_, node)) continue;
      emit(node, rows_[graph_.owner(id)] = claim(node.size));
    }
  }

  void compile_phase(const std::vector<Node>& order, const Phase& phase) {
    last_use_.assign(rows_.size(), kAbsent);
    for (int at = 0; at < std::ssize(order); ++at) {
      for (const Ids& operand : order[at].operands) {
        for (const Id id : operand) last_use_[graph_.owner(id)] = at;
      }
    }
    for (const Ids& next : phase.next) {
      for (const Id id : next) last_use_[graph_.owner(id)] = kForever;
    }
    std::vector<Ids> pending = phase.next;
    std::vector<int> holders;
    for (int at = 0; at < std::ssize(order); ++at) {
      const Node& node = order[at];
      int& row = rows_[index_of(node)];
      row = node.is_effect() ? 0 : carried_rows(node, at, pending);
      if (row == kAbsent) {
        const auto donor =
            std::ranges::find_if(holders, [&](int held) { return may_overwrite(node, at, graph_.nodes()[held]); });
        row =
            donor != holders.end() ? rows_[*donor] : claim(node.size, node.kind == Node::Kind::kDense ? kDenseRows : 1);
        if (donor != holders.end()) holders.erase(donor);
        holders.push_back(index_of(node));
      }
      emit(node, row);
      release_through(at, holders);
    }
    for (std::size_t i = 0; i < pending.size(); ++i) {
      const Node& carried = graph_.node_of(program_.carried[i].front());
      if (!pending[i].empty())
        emit({Node::Kind::kMap, carried.size, {pending[i]}, {MapOp::kCopy}}, rows_[index_of(carried)]);
    }
    release_through(kForever, holders);
  }

  void release_through(int at, std::vector<int>& holders) {
    std::erase_if(holders, [&](int held) {
      if (last_use_[held] <= at) allocator_.release(rows_[held]);
      return last_use_[held] <= at;
    });
  }

  // Whether nothing reads `old` later, and `node` reads each of its numbers only to write the same position.
  bool may_overwrite(const Node& node, int at, const Node& old) const {
    if (node.kind == Node::Kind::kDense || old.size != node.size || last_use_[index_of(old)] > at) return false;
    return std::ranges::all_of(node.operands, [&](const Ids& operand) {
      return std::ranges::none_of(operand, [&](Id id) { return graph_.owner(id) == index_of(old); }) ||
             (node.kind == Node::Kind::kMap && operand == old.ids());
    });
  }

  // The rows of the carried vector whose new value this is, if it can go straight there.
  int carried_rows(const Node& node, int at, std::vector<Ids>& pending) const {
    for (std::size_t i = 0; i < pending.size(); ++i) {
      if (pending[i].empty() || pending[i].front() != node.first || pending[i] != node.ids()) continue;
      const Node& old = graph_.node_of(program_.carried[i].front());
      if (!may_overwrite(node, at, old)) continue;
      pending[i].clear();
      return rows_[index_of(old)];
    }
    return kAbsent;
  }

  int table_start() const { return static_cast<int>(listing_.addresses.size()); }

  int row_table(const Ids& ids) {
    const int start = table_start();
    for (const Id id : ids) listing_.addresses.push_back(address(id));
    return start;
  }

  bool is_spaced(std::span<const Id> ids, int spacing) const {
    return std::ranges::adjacent_find(ids, [&](Id a, Id b) { return address(b) - address(a) != spacing; }) == ids.end();
  }

  // One table for each `size` Ids.
  int chunk_table(const Ids& ids, int size) {
    std::vector<int> entries;
    for (int i = 0; !lone() && i < std::ssize(ids); ++i) {
      for (int path = 0; path < listing_.paths; path += kChunk) entries.push_back(address(ids[i]) + path);
    }
    for (int part = 0; lone() && part < std::ssize(ids); part += size) {
      for (int first = 0; first < size; first += kChunk)
        entries.push_back(lone_chunk(std::span(ids).subspan(part + first, std::min(kChunk, size - first))));
    }
    const int start = table_start();
    listing_.addresses.insert(listing_.addresses.end(), entries.begin(), entries.end());
    return start;
  }

  int lone_chunk(std::span<const Id> ids) {
    if (is_spaced(ids, 0)) return ~address(ids.front());
    if (is_spaced(ids, 1)) return address(ids.front());
    const int row = gathered_.emplace_back(claim(kChunk));
    listing_.instructions.push_back({.opcode = Opcode::kGather,
                                     .out = row,
                                     .size = static_cast<int>(ids.size()),
                                     .a = row_table({ids.begin(), ids.end()})});
    return row;
  }

  Opcode transfer(const Node& node) {
    const Port& port = program_.ports[node.place.port];
    const bool reads = node.kind == Node::Kind::kRead;
    switch (port.role) {
      case Port::Role::kIncrements:
      case Port::Role::kAreas: return lone() ? Opcode::kLoad : Opcode::kDraw;
      case Port::Role::kCheckpoints: return reads ? Opcode::kRestore : Opcode::kSave;
      case Port::Role::kOutput: return Opcode::kStore;
      case Port::Role::kGradient:
        if (!port.by_path) position_in(listing_.shared_gradients, node.place.port);
        return port.by_path ? Opcode::kAdd : Opcode::kAddShared;
      default: return port.by_path ? Opcode::kLoad : Opcode::kLoadShared;
    }
  }

  void emit(const Node& node, int row) {
    const auto& [a, b, c] = node.operands;
    Instruction op{.opcode = Opcode::kMap,
                   .op = node.map.op,
                   .alpha = static_cast<float>(node.map.alpha),
                   .beta = static_cast<float>(node.map.beta),
                   .out = row * listing_.paths,
                   .size = node.size,
                   .index = node.place.port,
                   .offset = node.place.offset,
                   .column = node.place.column};
    switch (node.kind) {
      case Node::Kind::kSum:
        op.opcode = b.empty() ? Opcode::kSum : Opcode::kSumProducts;
        op.count = node.index;
        [[fallthrough]];
      case Node::Kind::kConstant:
      case Node::Kind::kArgument:
      case Node::Kind::kMap:
        op.a = chunk_table(a, node.size);
        op.b = chunk_table(b, node.size);
        op.c = chunk_table(c, node.size);
        break;
      case Node::Kind::kDense:
        op.opcode = Opcode::kDense;
        op.index = position_in(listing_.weights, graph_.matrices()[node.index]);
        op.count = static_cast<int>(a.size());
        op.a = row_table(a);
        op.flag = node.biased;
        // A lone path would wait for the one long chain of additions that a narrow layer has.
        op.offset = program_.samples && node.size <= kChunk && op.count > kChunk ? op.count / 2 : 0;
        break;
      case Node::Kind::kOuter:
        op.opcode = Opcode::kOuter;
        op.index = position_in(listing_.gradients, graph_.matrices()[node.index]);
        op.size = static_cast<int>(b.size());
        op.count = static_cast<int>(a.size()) + (node.biased ? 1 : 0);
        op.a = row_table(joined(a, {kOne}));
        op.b = lone() ? chunk_table(b, op.size) : row_table(b);
        break;
      case Node::Kind::kRead:
        op.opcode = transfer(node);
        op.flag = program_.ports[op.index].role == Port::Role::kCotangent;
        op.count = program_.ports[op.index].role == Port::Role::kAreas ? 1 : 0;
        break;
      case Node::Kind::kWrite:
        op.opcode = transfer(node);
        op.size = static_cast<int>(a.size());
        op.a = row_table(a);
        op.flag = is_spaced(a, listing_.paths);
        break;
    }
    op.chunks = ceil_div(op.size * listing_.paths, kChunk);
    listing_.instructions.push_back(op);
    for (const int gathered : std::exchange(gathered_, {})) allocator_.release(gathered);
  }

  const ScanProgram& program_;
  const Graph& graph_;
  Listing listing_;
  FirstFit allocator_;
  std::vector<int> rows_;
  std::vector<int> last_use_;
  std::vector<int> gathered_;
};

}  // namespace

Listing compile(ScanProgram program, int paths) { return Compiler(simplified(std::move(program)), paths).run(); }

std::vector<PortView> port_views(const ScanProgram& program, const Ids& shared_gradients, Index batch,
                                 std::span<const Tensor> tensors, Index& sums) {
  std::vector<PortView> views(tensors.size());
  for (std::size_t i = 0; i < views.size(); ++i) {
    const Port& port = program.ports[i];
    if (!tensors[i].defined()) continue;
    const Index of_path = tensors[i].count() / batch;
    views[i] = {tensors[i].data<float>(), port.rows_first ? port.size : of_path,
                port.by_path && port.rows_first ? batch * port.size : port.size};
    if (port.role == Port::Role::kCheckpoints) views[i].path_stride = tensors[i].shape()[1];
  }
  for (const int port : shared_gradients) views[port].path_stride = std::exchange(sums, sums + tensors[port].count());
  return views;
}

}  // namespace fusde
