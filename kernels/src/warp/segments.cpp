#include "warp/segments.hpp"

#include <algorithm>
#include <utility>

#include <fusde/kernels/portable.hpp>

#include "program/schedule.hpp"
#include "warp/instruction.hpp"

namespace fusde {
namespace {

// Shorter segments would leave most of a block's warps idle.
int least_length(int size) { return std::min(kTile, ceil_div(size, 4)); }

}  // namespace

Segments::Segments(const ScanProgram& program, const std::vector<std::vector<Node>>& orders) : graph_(program.graph) {
  for (std::size_t phase = 0; phase < orders.size(); ++phase) {
    for (const Node& node : orders[phase]) {
      if (node.kind == Node::Kind::kDense) link(node, node.operands[0], false);
      if (node.kind != Node::Kind::kMap && (node.kind != Node::Kind::kSum || is_reduction(node))) continue;
      for (const Ids& operand : node.operands) {
        for (std::size_t part = 0; part < operand.size(); part += node.size)
          link(node, std::span(operand).subspan(part, node.size), true);
      }
    }
    for (std::size_t i = 0; i < program.carried.size(); ++i)
      link(graph_.node_of(program.carried[i].front()), program.phases[phase].next[i], true);
  }
  for (bool grew = true; std::exchange(grew, false);) {
    for (const auto& [reader, source, length] : links_) {
      grew = pass_cuts(reader, source, length) || grew;
      grew = pass_cuts(source, reader, length) || grew;
    }
  }
}

void Segments::link(const Node& reader, std::span<const Id> operand, bool elementwise) {
  for (int first = 0, end = 1; first < std::ssize(operand); first = end++) {
    const Node& source = graph_.node_of(operand[first]);
    while (end < std::ssize(operand) && operand[end] == operand[end - 1] + 1 &&
           operand[end] < source.first + source.size)
      ++end;
    const int length = end - first;
    // What is read or constant can be put wherever it is wanted.
    if (source.kind == Node::Kind::kRead || source.kind == Node::Kind::kConstant ||
        length < least_length(std::max(source.size, static_cast<int>(operand.size()))))
      continue;
    offer(operand[first]);
    offer(operand[first] + length);
    if (!elementwise) continue;
    offer(reader.first + first);
    offer(reader.first + end);
    links_.push_back({reader.first + first, operand[first], length});
  }
}

// A shifted operand would otherwise pass cuts on until every number was a segment.
bool Segments::offer(Id cut) {
  if (cut == graph_.values() || graph_.node_of(cut).first == cut) return false;
  const Node& node = graph_.node_of(cut);
  const int least = least_length(node.size);
  const auto near = cuts_.lower_bound(std::max(node.first, cut - least + 1));
  return (near == cuts_.end() || *near >= std::min(node.first + node.size, cut + least)) && cuts_.insert(cut).second;
}

bool Segments::pass_cuts(Id from, Id to, int length) {
  bool grew = false;
  for (auto cut = cuts_.upper_bound(from); cut != cuts_.end() && *cut < from + length; ++cut)
    grew = offer(to + *cut - from) || grew;
  return grew;
}

std::vector<Ids> Segments::of(const Node& node) const {
  std::vector<Ids> segments;
  int first = 0;
  for (auto cut = cuts_.upper_bound(node.first); cut != cuts_.end() && *cut < node.first + node.size; ++cut) {
    segments.push_back(sequence(first, *cut - node.first - first));
    first = *cut - node.first;
  }
  segments.push_back(sequence(first, node.size - first));
  return segments;
}

std::vector<Ids> Segments::runs(const Ids& ids, int most_short) const {
  std::vector<Ids> all;
  for (int i = 0; i < std::ssize(ids); ++i) {
    if (i == 0 || ids[i] != ids[i - 1] + 1 || graph_.node_of(ids[i]).first == ids[i] || cuts_.contains(ids[i]))
      all.emplace_back();
    all.back().push_back(i);
  }
  const auto rest = std::stable_partition(all.begin(), all.end(), [](const Ids& run) { return run.size() >= kTile; });
  if (all.end() - rest <= most_short) return all;
  Ids merged;
  for (auto run = rest; run != all.end(); ++run) merged = joined(std::move(merged), *run);
  all.erase(rest, all.end());
  all.push_back(std::move(merged));
  return all;
}

}  // namespace fusde
