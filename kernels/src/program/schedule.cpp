#include "program/schedule.hpp"

#include <algorithm>
#include <map>
#include <tuple>
#include <utility>

#include "program/liveness.hpp"

namespace fusde {
namespace {

bool is_checkpoint(const ScanProgram& program, const Node& node) {
  return node.place.port != kAbsent && program.ports[node.place.port].role == Port::Role::kCheckpoints;
}

Ids roots_of(const Phase& phase) {
  Ids roots = phase.effects;
  for (const Ids& next : phase.next) roots = joined(std::move(roots), next);
  return roots;
}

class ProductMerger {
 public:
  // Checkpoints do not count as readers, so that recording them changes no bits.
  ProductMerger(const ScanProgram& program, const Phase& phase, const std::vector<bool>& needed)
      : graph_(program.graph), readings_(needed.size()) {
    for (const Id id : roots_of(phase)) ++readings_[graph_.owner(id)];
    for (std::size_t index = 0; index < needed.size(); ++index) {
      const Node& node = graph_.nodes()[index];
      if (!needed[index] || is_checkpoint(program, node)) continue;
      for (const Ids& operand : node.operands) {
        for (const Id id : operand) ++readings_[graph_.owner(id)];
      }
    }
  }

  Node operator()(Node node) const {
    auto& [a, b, c] = node.operands;
    if (node.kind == Node::Kind::kSum && is_lone_product(a)) std::tie(a, b) = factors(a);
    if (node.map.op != MapOp::kCombine) return node;
    if (node.map.alpha == 1 && is_lone_product(b)) {
      std::swap(a, b);
      std::swap(node.map.alpha, node.map.beta);
    }
    if (node.map.beta != 1 || !is_lone_product(a)) return node;
    c = b;
    std::tie(a, b) = factors(a);
    node.map.op = MapOp::kMulAdd;
    return node;
  }

 private:
  // Whether these are zeros and products, which are read about once each.
  bool is_lone_product(const Ids& ids) const {
    return std::ranges::all_of(ids, [&](Id id) {
      const Node& node = graph_.node_of(id);
      return id == kZero || (node.map.op == MapOp::kMultiply && readings_[graph_.owner(id)] <= node.size);
    });
  }

  std::pair<Ids, Ids> factors(const Ids& products) const {
    std::pair<Ids, Ids> result;
    for (const Id id : products) {
      const Node& node = graph_.node_of(id);
      result.first.push_back(id == kZero ? kZero : node.operands[0][id - node.first]);
      result.second.push_back(id == kZero ? kZero : node.operands[1][id - node.first]);
    }
    return result;
  }

  const Graph& graph_;
  std::vector<int> readings_;
};

}  // namespace

ScanProgram simplified(ScanProgram source) {
  const std::vector<Ids> roots = drop_dead_carries(source);
  ScanProgram program{
      .ports = source.ports, .columns = source.columns, .backwards = source.backwards, .samples = source.samples};
  for (const Ids& carried : source.carried) program.carry(static_cast<int>(carried.size()));
  Phase closing;
  std::map<std::tuple<int, int, std::size_t>, std::size_t> totals;
  for (std::size_t i = 0; i < roots.size(); ++i) {
    std::map<std::size_t, Ids> running;
    const auto substitute = [&](int /*index*/, const Node& node) -> Ids {
      const Ids& values = node.operands[0];
      if (node.map.op == MapOp::kCopy || node.map.op == MapOp::kStop) return values;
      if (node.kind != Node::Kind::kWrite || node.place.column != kAbsent ||
          program.ports[node.place.port].role != Port::Role::kGradient)
        return {};
      const auto [at, added] =
          totals.try_emplace({node.place.port, node.place.offset, values.size()}, program.carried.size());
      if (added)
        closing.effects.push_back(program.graph.write(node.place, program.carry(static_cast<int>(values.size()))));
      Ids& total = running.try_emplace(at->second, program.carried[at->second]).first->second;
      total = program.graph.add(total, values);
      return {kZero};
    };
    Phase phase =
        translated(source.phases[i], program.graph.absorb(source.graph, source.graph.needed_by(roots[i]), substitute));
    std::erase(phase.effects, kZero);
    phase.next.resize(program.carried.size());
    for (auto& [carried, total] : running) phase.next[carried] = std::move(total);
    program.phases.push_back(std::move(phase));
  }
  program.phases.push_back(std::move(closing));

  // A new value that is another's old one is copied, before that one changes.
  for (Phase& phase : program.phases) {
    phase.next.resize(program.carried.size());
    for (std::size_t i = 0; i < phase.next.size(); ++i) {
      Ids& next = phase.next[i];
      if (next == program.carried[i]) next.clear();
      if (std::ranges::any_of(next, [&](Id id) { return program.graph.node_of(id).kind == Node::Kind::kArgument; }))
        next = program.graph.variable(next);
    }
  }
  return program;
}

bool is_resident(const ScanProgram& program, const Node& node) {
  return node.kind < Node::Kind::kRead ||
         (node.kind == Node::Kind::kRead && node.place.column == kAbsent && !is_checkpoint(program, node));
}

bool is_reduction(const Node& node) {
  return node.kind == Node::Kind::kSum && node.index > std::clamp(node.size, 8, 64);
}

// Loads wait until they are read, and effects run as soon as they can: both keep lifetimes short.
std::vector<Node> schedule(const ScanProgram& program, const Phase& phase, Ordering ordering) {
  const Graph& graph = program.graph;
  std::vector<bool> needed = graph.needed_by(roots_of(phase));
  const ProductMerger merged(program, phase, needed);
  std::fill(needed.begin(), needed.end(), false);
  for (const Id id : roots_of(phase)) needed[graph.owner(id)] = true;

  std::vector<std::pair<int, Node>> ranked;
  for (int index = static_cast<int>(needed.size()); index-- > 0;) {
    if (!needed[index] || graph.nodes()[index].kind <= Node::Kind::kRead) continue;
    const Node& plain = graph.nodes()[index];
    Node node = ordering.keeps_reduced_products && is_reduction(plain) ? plain : merged(plain);
    int latest = 0;
    for (const Ids& operand : node.operands) {
      for (const Id id : operand) {
        needed[graph.owner(id)] = true;
        if (graph.node_of(id).kind > Node::Kind::kRead) latest = std::max(latest, graph.owner(id));
      }
    }
    const int rank = node.is_effect() ? 2 * latest + 1 : 2 * index;
    ranked.emplace_back(rank, std::move(node));
  }
  std::ranges::reverse(ranked);
  std::ranges::stable_sort(ranked, {}, &std::pair<int, Node>::first);

  if (ordering.by_level) {
    std::vector<int> levels(needed.size());
    for (auto& [rank, node] : ranked) {
      rank = 0;
      for (const Ids& operand : node.operands) {
        for (const Id id : operand) rank = std::max(rank, levels[graph.owner(id)]);
      }
      levels[graph.owner(node.first)] = ++rank;
    }
    std::ranges::stable_sort(ranked, {}, &std::pair<int, Node>::first);
  }

  std::vector<Node> order;
  const auto load = [&](const Ids& ids) {
    for (const Id id : ids) {
      const Node& source = graph.node_of(id);
      if (source.kind != Node::Kind::kRead || is_resident(program, source) || !needed[graph.owner(id)]) continue;
      needed[graph.owner(id)] = false;
      order.push_back(source);
    }
  };
  for (auto& [rank, node] : ranked) {
    for (const Ids& operand : node.operands) load(operand);
    order.push_back(std::move(node));
  }
  for (const Ids& next : phase.next) load(next);
  return order;
}

}  // namespace fusde
