#pragma once

#include <cstdint>
#include <unordered_map>
#include <vector>

#include <fusde/core/tensor.hpp>
#include <fusde/kernels/noise_plan.hpp>
#include <fusde/sde/time_grid.hpp>

namespace fusde {

/// A range of a Brownian motion's independent paths. A path's noise depends on its index, not on the range.
struct PathRange {
  std::uint64_t first = 0;
  Index count = 0;
};

/// Exact Brownian increments over any intervals, for any number of paths (Kidger, Foster, Li and Lyons, 2021). It holds
/// only intervals and seeds; devices draw the numbers from the plans it makes.
///
/// Each step of the grid is an independent root, so queries on the grid change nothing and may come from any thread.
/// A query that ends inside a step splits it by a Brownian bridge. All answers stay consistent with each other, but
/// values inside a step depend on the order of those queries, which must not run concurrently.
class BrownianInterval {
 public:
  BrownianInterval(TimeGrid grid, Index channels, Seed seed);

  Index channels() const { return channels_; }

  /// One step of the plan for each step of `times`.
  NoisePlan plan(const TimeGrid& times);
  /// [paths, steps, channels]
  Tensor increments(const TimeGrid& times, PathRange paths, const DevicePtr& device, DType dtype = DType::kFloat32);

 private:
  struct Node {
    double begin;
    double end;
    Seed seed;
    Index left = -1;  ///< The right child follows it. Negative in a leaf.
  };

  void add_terms(Index step, double from, double to, NoisePlan& plan);
  void split_at(Index root, double time, double query_length);

  TimeGrid grid_;
  Index channels_;
  Seed seed_;
  std::unordered_map<Index, Index> roots_;  ///< From a step to its node, for the steps that have been split.
  std::vector<Node> nodes_;
};

/// [paths, channels] standard normals, independent of any BrownianInterval with another seed.
Tensor standard_normal(Seed seed, PathRange paths, Index channels, const DevicePtr& device,
                       DType dtype = DType::kFloat32);

}  // namespace fusde
