// A level is the steps between two barriers. Effects take the first level that they can, and values the last, which
// keeps their lifetimes short.
#include "warp/order.hpp"

#include <algorithm>
#include <map>
#include <tuple>
#include <utility>

#include <fusde/kernels/portable.hpp>

namespace fusde {
namespace {

bool is_load(const WarpStep& step) { return step.op.opcode <= WarpOpcode::kRestore; }

bool is_effect(const WarpStep& step) {
  const WarpOpcode opcode = step.op.opcode;
  return step.carries || (opcode > WarpOpcode::kMap && opcode != WarpOpcode::kScatter && opcode != WarpOpcode::kSplit);
}

// Negative for a step that nothing needs.
Ids levels_of(const std::vector<WarpStep>& steps) {
  std::map<int, int> writers;
  // For each step, those that it follows, and by how many levels.
  std::vector<std::vector<std::pair<int, int>>> sources(steps.size());
  Ids earliest(steps.size());
  for (int i = 0; i < std::ssize(steps); ++i) {
    const WarpInstruction& op = steps[i].op;
    for (const int operand : {op.a, op.b, op.c}) {
      if (writers.contains(operand)) sources[i].emplace_back(writers[operand], 0);
    }
    for (const int awaited : steps[i].awaited) sources[i].emplace_back(awaited, 1);
    for (const auto& [source, gap] : sources[i]) earliest[i] = std::max(earliest[i], earliest[source] + gap);
    if (op.out != kAbsent && !steps[i].carries) writers[op.out] = i;
  }
  int last = 0;
  for (std::size_t i = 0; i < steps.size(); ++i) last = std::max(last, is_effect(steps[i]) ? earliest[i] : 0);

  Ids levels(steps.size(), kAbsent);
  for (int i = static_cast<int>(steps.size()); i-- > 0;) {
    if (is_effect(steps[i])) levels[i] = steps[i].carries ? last : earliest[i];
    if (levels[i] == kAbsent) continue;
    for (const auto& [source, gap] : sources[i])
      levels[source] = std::min(levels[source] == kAbsent ? last : levels[source], levels[i] - gap);
    // A load's wait then passes behind a level's work.
    if (is_load(steps[i])) --levels[i];
    levels[i] = std::max(0, levels[i]);
  }
  return levels;
}

// Steps of the same warps lie together, to share a branch, and an operand never has fewer rows than its reader. Reads
// of working memory precede writes, so that a compiler can see which are repeated.
auto rank_in_level(const WarpStep& step) {
  const WarpOpcode opcode = step.op.opcode;
  const int part = is_load(step) ? 0 : opcode == WarpOpcode::kDrawAhead ? 1 : step.carries ? 3 : 2;
  const int access = opcode < WarpOpcode::kMap ? 0 : opcode < WarpOpcode::kScatter ? 1 : 2;
  return std::tuple(part, -ceil_div(step.op.rows, kWarpRows), access);
}

}  // namespace

std::vector<WarpStep> ordered(std::vector<WarpStep> steps) {
  const Ids levels = levels_of(steps);
  Ids order;
  for (int i = 0; i < std::ssize(steps); ++i) {
    if (levels[i] != kAbsent) order.push_back(i);
  }
  std::ranges::stable_sort(order, {}, [&](int i) { return std::pair(levels[i], rank_in_level(steps[i])); });
  const bool shares_memory = std::ranges::any_of(order, [&](int i) {
    const WarpOpcode opcode = steps[i].op.opcode;
    return levels[i] > 0 || opcode == WarpOpcode::kAdd || opcode == WarpOpcode::kAddShared;
  });
  std::vector<WarpStep> result;
  int level = shares_memory ? -1 : 0;
  for (const int i : order) {
    if (levels[i] > level && (levels[i] > 0 || !is_load(steps[i]))) {
      result.push_back({{.opcode = WarpOpcode::kBarrier}});
      level = levels[i];
    }
    result.push_back(std::move(steps[i]));
  }
  return result;
}

}  // namespace fusde
