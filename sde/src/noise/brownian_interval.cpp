#include <fusde/sde/brownian_interval.hpp>

#include <algorithm>
#include <bit>
#include <cmath>
#include <numbers>
#include <numeric>
#include <utility>

#include <fusde/autodiff/ops.hpp>
#include <fusde/core/cholesky.hpp>
#include <fusde/core/error.hpp>

namespace fusde {
namespace {

// The children of a node's seed. The numbering is frozen: it decides every sampled path.
enum Child { kLeft, kRight, kBridgeX, kRootH, kBridgeZ, kArea };

}  // namespace

BrownianInterval::BrownianInterval(TimeGrid grid, Index channels, Seed seed, const BrownianOptions& options)
    : grid_(std::move(grid)),
      seed_(seed),
      tolerance_(options.tolerance),
      cache_size_(options.cache_size),
      blank_{channels, options.levy_area} {
  require(channels >= 1, "a Brownian motion needs at least one channel, not ", channels);
  require(options.tolerance >= 0 && options.cache_size >= 1,
          "the tolerance must not be negative, and the cache must hold an interval");
  if (options.correlation.empty()) return;
  require(std::ssize(options.correlation) == channels * channels, "the correlation matrix must be ", channels, " by ",
          channels);
  for (Index i = 0; i < channels * channels; ++i) {
    const double expected = i % (channels + 1) == 0 ? 1 : options.correlation[i % channels * channels + i / channels];
    require(std::abs(options.correlation[i] - expected) < 1e-6,
            "the correlation matrix must be symmetric, with ones on its diagonal");
  }
  blank_.mixing = cholesky(options.correlation, channels);
}

BrownianInterval::Node BrownianInterval::cell(Index step) const {
  return {grid_[step], grid_[step + 1], split_seed(seed_, step)};
}

Index BrownianInterval::root(Index step) {
  const auto [found, is_new] = roots_.try_emplace(step, std::ssize(nodes_));
  if (is_new) nodes_.push_back(cell(step));
  return found->second;
}

double BrownianInterval::placed(double time) const {
  const double slack =
      4 * std::numeric_limits<double>::epsilon() * std::max(std::abs(grid_.front()), std::abs(grid_.back()));
  require(time >= grid_.front() - slack && time <= grid_.back() + slack, "time ", time,
          " is outside the Brownian motion's range, [", grid_.front(), ", ", grid_.back(), "]");
  time = std::clamp(time, grid_.front(), grid_.back());
  if (tolerance_ == 0) return time;
  const Index step = grid_.step_at(time);
  double begin = grid_[step];
  double end = grid_[step + 1];
  while (end - begin > std::max(tolerance_, slack))
    (time < std::midpoint(begin, end) ? end : begin) = std::midpoint(begin, end);
  return time - begin < end - time ? begin : end;
}

// The search starts from the node last used, and goes up only as far as it must.
Index BrownianInterval::climb(Index step, double from, double to) {
  Index at = last_node_;
  while (at >= 0 && (from < nodes_[at].begin || nodes_[at].end < to)) at = nodes_[at].parent;
  return at >= 0 ? at : root(step);
}

void BrownianInterval::split(Index leaf, double time) {
  const Node node = nodes_[leaf];
  nodes_[leaf].left = std::ssize(nodes_);
  nodes_.push_back({node.begin, time, split_seed(node.seed, kLeft), leaf});
  nodes_.push_back({time, node.end, split_seed(node.seed, kRight), leaf});
}

std::vector<double> BrownianInterval::splits() const {
  std::vector<double> times;
  for (Index at = 0; at < std::ssize(nodes_); ++at) {
    if (nodes_[at].parent >= 0 && nodes_[nodes_[at].parent].left == at) times.push_back(nodes_[at].end);
  }
  return times;
}

void BrownianInterval::restore(std::span<const double> splits) {
  require(nodes_.empty(), "only a Brownian motion that has not been split can be restored");
  for (const double time : splits) {
    require(grid_.front() < time && time < grid_.back(), "the split at ", time, " is outside the Brownian motion");
    Index at = climb(grid_.step_at(time), time, time);
    while (nodes_[at].left >= 0) at = nodes_[at].left + (time < nodes_[nodes_[at].left].end ? 0 : 1);
    require(nodes_[at].begin < time && time < nodes_[at].end, "the Brownian motion is already split at ", time);
    split(last_node_ = at, time);
  }
}

// Halving a leaf until it is about as long as the query keeps the tree's depth logarithmic under sequential steps, and
// a backward sweep from being quadratic.
void BrownianInterval::split_at(Index start, double time, double query_length) {
  for (Index at = start; nodes_[at].begin < time && time < nodes_[at].end;) {
    const Node node = nodes_[at];
    if (node.left < 0) {
      const bool halve = tolerance_ > 0 || node.end - node.begin > 4 * query_length;
      split(at, halve ? std::midpoint(node.begin, node.end) : time);
    }
    at = nodes_[at].left;
    if (time >= nodes_[at].end) ++at;
    last_node_ = at;
  }
}

// Each child comes from its own formula: as the parent less its sibling, a tiny one would cancel to nothing.
BrownianInterval::Bridge BrownianInterval::bridge(Index child) const {
  const Node& parent = nodes_[nodes_[child].parent];
  const double sign = child == parent.left ? 1 : -1;
  const double length = parent.end - parent.begin;
  const Node& sibling = nodes_[child + static_cast<Index>(sign)];
  const double own = (nodes_[child].end - nodes_[child].begin) / length;
  const double other = (sibling.end - sibling.begin) / length;
  if (levy_area() == LevyArea::kNone) return {{own, 0}, {0, 0}, {sign * std::sqrt(own * other * length), 0}, {0, 0}};
  const double cubes = own * own * own + other * other * other;
  const double v = std::sqrt(own * other * length / cubes) / 2;
  return {{own, 0},
          {sign * 6 * own * other, own * own},
          {sign * 2 * v * cubes, -v * own * own},
          {0, sign * v * other * std::numbers::inv_sqrt3}};
}

// What a part of an interval gives to the whole one's H.
BrownianInterval::Weights BrownianInterval::share_of_h(double begin, double end, double from, double to) {
  return {((from - begin) + (to - end)) / (2 * (to - from)), (end - begin) / (to - from)};
}

void BrownianInterval::add_root_terms(const Node& node, Weights weights, NoisePlan& plan) {
  const double length = node.end - node.begin;
  if (weights.w != 0) plan.terms.push_back({node.seed, static_cast<float>(weights.w * std::sqrt(length))});
  if (weights.h != 0)
    plan.terms.push_back({split_seed(node.seed, kRootH), static_cast<float>(weights.h * std::sqrt(length / 12))});
}

void BrownianInterval::add_bridge_terms(const Node& node, Weights normals, NoisePlan& plan) {
  if (normals.w != 0) plan.terms.push_back({split_seed(node.seed, kBridgeX), static_cast<float>(normals.w)});
  if (normals.h != 0) plan.terms.push_back({split_seed(node.seed, kBridgeZ), static_cast<float>(normals.h)});
}

// The query's W or H is a sum over the nodes that it covers. This turns what it takes from the part under `at` into
// weights on that node, and adds the bridge normals met on the way. Only nodes that hold one of the query's ends
// recurse.
BrownianInterval::Weights BrownianInterval::pull_up(Index at, double from, double to, bool for_h,
                                                    NoisePlan& plan) const {
  const auto whole = [&](const Node& node) -> Weights {
    if (node.end <= from || to <= node.begin) return {0, 0};
    return for_h ? share_of_h(node.begin, node.end, from, to) : Weights{1, 0};
  };
  const auto is_cut = [&](const Node& node) {
    return (node.begin < from && from < node.end) || (node.begin < to && to < node.end);
  };
  std::vector<Index> cut{at};
  if (!is_cut(nodes_[at])) return whole(nodes_[at]);
  for (std::size_t i = 0; i < cut.size(); ++i) {
    for (const Index child : {nodes_[cut[i]].left, nodes_[cut[i]].left + 1}) {
      if (is_cut(nodes_[child])) cut.push_back(child);
    }
  }
  std::vector<Weights> weights(cut.size());
  for (std::size_t i = cut.size(), next = cut.size(); i-- > 0;) {
    Weights normals{};
    for (const Index child : {nodes_[cut[i]].left + 1, nodes_[cut[i]].left}) {
      const Weights own = is_cut(nodes_[child]) ? weights[--next] : whole(nodes_[child]);
      const auto dot = [&](Weights row) { return row.w * own.w + row.h * own.h; };
      const Bridge from_parent = bridge(child);
      weights[i] = {weights[i].w + dot(from_parent.of_w), weights[i].h + dot(from_parent.of_h)};
      normals = {normals.w + dot(from_parent.of_x), normals.h + dot(from_parent.of_z)};
    }
    add_bridge_terms(nodes_[cut[i]], normals, plan);
  }
  return weights.front();
}

void BrownianInterval::add_step(double from, double to, BrownianPlan& plan) {
  for (Index step = grid_.step_at(from); from < to && step < grid_.steps() && grid_[step] < to; ++step) {
    const Node node = cell(step);
    const bool covered = from <= node.begin && node.end <= to;
    for (const double end : {from, to}) {
      if (node.begin < end && end < node.end)
        split_at(climb(step, std::nextafter(end, node.begin), end), end, to - from);
    }
    add_root_terms(node, covered ? Weights{1, 0} : pull_up(root(step), from, to, false, plan.w), plan.w);
    if (levy_area() == LevyArea::kNone) continue;
    add_root_terms(node,
                   covered ? share_of_h(node.begin, node.end, from, to) : pull_up(root(step), from, to, true, plan.h),
                   plan.h);
  }
  plan.w.end_step();
  plan.h.end_step();
  add_area_step(from, to, plan);
}

// Approximate areas do not merge, so each interval has its own normals.
void BrownianInterval::add_area_step(double from, double to, BrownianPlan& plan) const {
  if (levy_area() < LevyArea::kDavie) return;
  const Seed of_start = split_seed(split_seed(cell(0).seed, kArea), std::bit_cast<std::uint64_t>(from + 0.0));
  plan.area.terms.push_back({split_seed(of_start, std::bit_cast<std::uint64_t>(to + 0.0)), 1.0F});
  plan.area.end_step();
  plan.lengths.push_back(to - from);
}

BrownianPlan BrownianInterval::plan(const TimeGrid& times) { return plan_between(times.times()); }

BrownianPlan BrownianInterval::plan_between(std::span<const double> times) {
  BrownianPlan result = blank_;
  if (levy_area() == LevyArea::kNone && std::ranges::equal(times, grid_.times())) {
    for (Index step = 0; step < grid_.steps(); ++step) {
      add_root_terms(cell(step), {1, 0}, result.w);
      result.w.end_step();
    }
    return result;
  }
  require(times.size() >= 2 && std::ranges::is_sorted(times), "steps need two or more times, none of them reversed");
  for (std::size_t i = 1; i < times.size(); ++i) add_step(placed(times[i - 1]), placed(times[i]), result);
  return result;
}

Tensor BrownianInterval::increments(const TimeGrid& times, PathRange paths, const DevicePtr& device, DType dtype) {
  BrownianPlan steps = plan(times);
  steps.levy_area = LevyArea::kNone;
  return steps.draw(paths, device, dtype).w.value();
}

// From the nearest cached ancestor down, caching each node on the way.
const Increments& BrownianInterval::values_of(Index node) {
  std::vector<Index> missing;
  Index at = node;
  for (; at >= 0 && !cache_.index.contains(at); at = nodes_[at].parent) missing.push_back(at);
  if (at >= 0) cache_.entries.splice(cache_.entries.begin(), cache_.entries, cache_.index[at]);
  for (auto next = missing.rbegin(); next != missing.rend(); ++next) {
    const bool with_h = levy_area() != LevyArea::kNone;
    const bool is_root = nodes_[*next].parent < 0;
    const Bridge b = is_root ? Bridge{} : bridge(*next);
    BrownianPlan own{channels(), with_h ? LevyArea::kSpaceTime : LevyArea::kNone};
    if (is_root) {
      add_root_terms(nodes_[*next], {1, 0}, own.w);
      add_root_terms(nodes_[*next], {0, 1}, own.h);
    } else {
      add_bridge_terms(nodes_[nodes_[*next].parent], {b.of_x.w, 0}, own.w);
      add_bridge_terms(nodes_[nodes_[*next].parent], {b.of_x.h, b.of_z.h}, own.h);
    }
    own.w.end_step();
    own.h.end_step();
    Increments values = own.draw(cache_.paths, cache_.like.device(), cache_.like.dtype());
    if (!is_root) {
      const Increments& parent = cache_.entries.front().values;
      values.w = combine(1, values.w, b.of_w.w, parent.w);
      if (with_h) values = {combine(1, values.w, b.of_h.w, parent.h), combine(1, values.h, b.of_h.h, parent.h)};
    }
    cache_.entries.push_front({*next, std::move(values)});
    cache_.index[*next] = cache_.entries.begin();
    if (std::ssize(cache_.entries) <= cache_size_) continue;
    cache_.index.erase(cache_.entries.back().node);
    cache_.entries.pop_back();
  }
  return cache_.entries.front().values;
}

Increments BrownianInterval::query(double from, double to, PathRange paths, const DevicePtr& device, DType dtype) {
  require(!(from > to), "the interval from ", from, " to ", to, " is reversed");
  from = placed(from);
  to = placed(to);
  BrownianPlan single = blank_;
  const Index step = grid_.step_at(from);
  // Near the roots a plan is as short as it can be; the cache pays only deep inside one.
  if (from == to || to > grid_[step + 1] || 8 * (to - from) > grid_[step + 1] - grid_[step]) {
    add_step(from, to, single);
    return single.draw(paths, device, dtype);
  }
  if (!cache_.like.defined() || cache_.paths != paths || cache_.like.device() != device ||
      cache_.like.dtype() != dtype) {
    cache_ = Cache();
    cache_.paths = paths;
    cache_.like = Tensor({}, dtype, device);
  }
  const Index top = last_node_ = climb(step, from, to);
  split_at(top, from, to - from);
  split_at(top, to, to - from);
  Increments total;
  const auto add = [](Var& sum, double weight, const Var& term) {
    sum = sum.defined() ? combine(1, sum, weight, term) : weight == 1 ? term : weight * term;
  };
  for (std::vector<Index> pending{top}; !pending.empty();) {
    const Index at = pending.back();
    const Node node = nodes_[at];
    pending.pop_back();
    if (node.end <= from || to <= node.begin) continue;
    if (node.begin < from || to < node.end) {
      pending.insert(pending.end(), {node.left + 1, node.left});
      continue;
    }
    const Increments& values = values_of(last_node_ = at);
    add(total.w, 1, values.w);
    if (!values.h.defined()) continue;
    const Weights share = share_of_h(node.begin, node.end, from, to);
    add(total.h, share.h, values.h);
    if (share.w != 0) add(total.h, share.w, values.w);
  }
  add_area_step(from, to, single);
  return single.complete(std::move(total), paths);
}

}  // namespace fusde
