#include <fusde/sde/brownian_interval.hpp>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include <fusde/core/error.hpp>
#include <fusde/kernels/backend.hpp>

namespace fusde {
namespace {

// The children of a node's seed. The numbering is frozen: it decides every sampled path.
enum Child { kLeft, kRight, kBridge };

Tensor drawn(const NoisePlan& plan, PathRange paths, Index channels, const DevicePtr& device, DType dtype) {
  Tensor out({paths.count, plan.steps(), channels}, dtype, device);
  backend_of(out).draw(plan, paths.first, out);
  return out;
}

}  // namespace

BrownianInterval::BrownianInterval(TimeGrid grid, Index channels, Seed seed)
    : grid_(std::move(grid)), channels_(channels), seed_(seed) {
  require(channels >= 1, "a Brownian motion needs at least one channel, not ", channels);
}

NoisePlan BrownianInterval::plan(const TimeGrid& times) {
  require(times.back() <= grid_.back(), "time ", times.back(), " is past the Brownian motion's end, ", grid_.back());
  NoisePlan plan;
  Index step = grid_.step_at(times.front());
  for (Index query = 0; query < times.steps(); ++query) {
    for (double from = times[query]; from < times[query + 1];) {
      const double to = std::min(times[query + 1], grid_[step + 1]);
      add_terms(step, from, to, plan);
      if (to == grid_[step + 1]) ++step;
      from = to;
    }
    plan.end_step();
  }
  return plan;
}

// A node's increment W splits into (l / h) W + s X and (r / h) W - s X, with s = sqrt(l r / h) and X its bridge normal.
// Unwinding that, a query takes from each node's W the fraction of the node that it covers. So X's coefficient is
// s times the difference of the two children's fractions, which is zero except on the way to the query's two ends.
void BrownianInterval::add_terms(Index step, double from, double to, NoisePlan& plan) {
  const auto covered = [&](const Node& node) {
    return std::max(0.0, std::min(to, node.end) - std::max(from, node.begin)) / (node.end - node.begin);
  };
  const Node cell{grid_[step], grid_[step + 1], split_seed(seed_, step)};
  plan.terms.push_back({cell.seed, static_cast<float>(covered(cell) * std::sqrt(cell.end - cell.begin))});
  if (from == cell.begin && to == cell.end) return;

  const auto [root, is_new] = roots_.try_emplace(step, std::ssize(nodes_));
  if (is_new) nodes_.push_back(cell);
  split_at(root->second, from, to - from);
  split_at(root->second, to, to - from);
  for (std::vector<Index> pending{root->second}; !pending.empty();) {
    const Node& node = nodes_[pending.back()];
    pending.pop_back();
    if (node.end <= from || to <= node.begin || (from <= node.begin && node.end <= to)) continue;
    const Node& left = nodes_[node.left];
    const Node& right = nodes_[node.left + 1];
    const double spread = std::sqrt((left.end - left.begin) / (node.end - node.begin) * (right.end - right.begin));
    plan.terms.push_back(
        {split_seed(node.seed, kBridge), static_cast<float>(spread * (covered(left) - covered(right)))});
    pending.insert(pending.end(), {node.left + 1, node.left});
  }
}

// Halving a leaf until it is about as long as the query keeps the tree's depth logarithmic under sequential steps.
void BrownianInterval::split_at(Index root, double time, double query_length) {
  for (Index at = root; nodes_[at].begin < time && time < nodes_[at].end;) {
    const Node node = nodes_[at];
    if (node.left < 0) {
      const double middle = node.end - node.begin > 4 * query_length ? std::midpoint(node.begin, node.end) : time;
      nodes_[at].left = std::ssize(nodes_);
      nodes_.push_back({node.begin, middle, split_seed(node.seed, kLeft)});
      nodes_.push_back({middle, node.end, split_seed(node.seed, kRight)});
    }
    at = nodes_[at].left;
    if (time >= nodes_[at].end) ++at;
  }
}

Tensor BrownianInterval::increments(const TimeGrid& times, PathRange paths, const DevicePtr& device, DType dtype) {
  return drawn(plan(times), paths, channels_, device, dtype);
}

Tensor standard_normal(Seed seed, PathRange paths, Index channels, const DevicePtr& device, DType dtype) {
  return drawn({{{seed, 1.0F}}, {0, 1}}, paths, channels, device, dtype).view({paths.count, channels});
}

}  // namespace fusde
