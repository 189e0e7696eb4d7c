#pragma once

#include <cstdint>
#include <list>
#include <span>
#include <unordered_map>
#include <vector>

#include <fusde/autodiff/tape.hpp>
#include <fusde/kernels/noise_plan.hpp>
#include <fusde/sde/solver.hpp>
#include <fusde/sde/time_grid.hpp>

namespace fusde {

/// A range of a Brownian motion's independent paths. A path's noise depends on its index, not on the range.
struct PathRange {
  std::uint64_t first = 0;
  Index count = 0;

  bool operator==(const PathRange&) const = default;
};

/// What drives each step. Areas that were not asked for are undefined.
struct Increments {
  Var w;     ///< [paths, steps, channels]
  Var h;     ///< The space-time Levy area, `mean(W - W_start) - w / 2`, which is N(0, length / 12).
  Var area;  ///< [paths, steps, channels, channels], antisymmetric.
};

/// All that a device needs to draw the increments over some steps, for any paths.
struct BrownianPlan {
  Index channels = 0;
  LevyArea levy_area = LevyArea::kNone;
  std::vector<double> mixing;  ///< The Cholesky factor of the channels' correlation; empty if they are independent.
  NoisePlan w;
  NoisePlan h;
  NoisePlan area;
  std::vector<double> lengths;  ///< Of the steps, for the full area.

  Increments draw(PathRange paths, const DevicePtr& device, DType dtype = DType::kFloat32) const;
  /// The given steps, in the given order.
  BrownianPlan select(const std::vector<Index>& steps) const;
  /// Adds the full area and the correlation to independent increments.
  Increments complete(Increments increments, PathRange paths) const;
};

struct BrownianOptions {
  /// Values inside a step of the grid differ with and without the space-time area.
  LevyArea levy_area = LevyArea::kNone;
  std::vector<double> correlation;  ///< Row-major [channels, channels], or empty.
  /// If positive, steps are only ever halved, until no longer than this, and query times move to the nearest division.
  /// The path then does not depend on the order of queries.
  double tolerance = 0;
  Index cache_size = 64;  ///< The most intervals whose values `query` keeps on the device.
};

/// Exact Brownian increments over any intervals, for any number of paths (Kidger, Foster, Li and Lyons, 2021): a forest
/// of intervals and seeds, from which devices draw the numbers.
///
/// Each step of the grid is an independent root, so a grid near the solver's steps makes every query cheap, and plans
/// on it change nothing and may come from any thread. A query that ends inside a step splits it by a Brownian bridge.
/// All answers stay consistent with each other, but values inside a step depend on the order of those queries.
/// A copy agrees on all that has been asked so far, and then goes its own way.
class BrownianInterval {
 public:
  BrownianInterval(TimeGrid grid, Index channels, Seed seed, const BrownianOptions& options = {});

  Index channels() const { return blank_.channels; }
  const std::vector<double>& mixing() const { return blank_.mixing; }
  LevyArea levy_area() const { return blank_.levy_area; }
  const TimeGrid& grid() const { return grid_; }

  /// Where a query at `time` lands: moved by the tolerance, or into the range if rounding has left it just outside.
  double placed(double time) const;
  /// The times at which queries have split the grid's steps, oldest first. They are all that queries change.
  std::vector<double> splits() const;
  /// Makes a new motion the same as the one, constructed alike, that gave these splits.
  void restore(std::span<const double> splits);

  BrownianPlan plan(const TimeGrid& times);
  /// As `plan`, but a time may repeat, which gives a step of zeros.
  BrownianPlan plan_between(std::span<const double> times);
  /// [paths, steps, channels]
  Tensor increments(const TimeGrid& times, PathRange paths, const DevicePtr& device, DType dtype = DType::kFloat32);
  /// One step, from `from` to `to`, which may be equal. Neighbouring queries share work through a cache, so a sweep in
  /// either direction costs the same for each query however long it is. The results must not be written to.
  Increments query(double from, double to, PathRange paths, const DevicePtr& device, DType dtype = DType::kFloat32);

 private:
  struct Node {
    double begin;
    double end;
    Seed seed;
    Index parent = -1;
    Index left = -1;  ///< The right child follows it. Negative in a leaf.
  };

  /// A linear function of a node's W and H.
  struct Weights {
    double w;
    double h;
  };

  /// A child's W and H in terms of its parent's and of two normals.
  struct Bridge {
    Weights of_w;
    Weights of_h;
    Weights of_x;
    Weights of_z;
  };

  struct Cached {
    Index node;
    Increments values;
  };

  /// A copy starts empty, since the index points into the original's list.
  struct Cache {
    Cache() = default;
    Cache(const Cache&) {}
    Cache(Cache&&) = default;
    Cache& operator=(const Cache&) { return *this = Cache(); }
    Cache& operator=(Cache&&) = default;
    ~Cache() = default;

    PathRange paths;
    Tensor like;
    std::list<Cached> entries;  ///< The most recently used first.
    std::unordered_map<Index, std::list<Cached>::iterator> index;
  };

  Node cell(Index step) const;
  Index root(Index step);
  Index climb(Index step, double from, double to);
  void split(Index leaf, double time);
  void split_at(Index start, double time, double query_length);
  Bridge bridge(Index child) const;
  static Weights share_of_h(double begin, double end, double from, double to);
  static void add_root_terms(const Node& node, Weights weights, NoisePlan& plan);
  static void add_bridge_terms(const Node& node, Weights normals, NoisePlan& plan);
  Weights pull_up(Index at, double from, double to, bool for_h, NoisePlan& plan) const;
  void add_step(double from, double to, BrownianPlan& plan);
  void add_area_step(double from, double to, BrownianPlan& plan) const;
  const Increments& values_of(Index node);

  TimeGrid grid_;
  Seed seed_;
  double tolerance_;
  Index cache_size_;
  BrownianPlan blank_;
  std::unordered_map<Index, Index> roots_;  ///< From a step to its node, for the steps that have been split.
  std::vector<Node> nodes_;
  Index last_node_ = -1;
  Cache cache_;
};

/// [paths, channels] standard normals, independent of any BrownianInterval with another seed.
Tensor standard_normal(Seed seed, PathRange paths, Index channels, const DevicePtr& device,
                       DType dtype = DType::kFloat32);

}  // namespace fusde
