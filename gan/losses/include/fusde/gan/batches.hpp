#pragma once

#include <span>
#include <vector>

#include <fusde/autodiff/tape.hpp>
#include <fusde/core/philox.hpp>
#include <fusde/gan/dataset.hpp>

namespace fusde {

/// Which values of some paths were observed, as the linear map that rebuilds each path from those alone: by
/// interpolation between them, and by holding the nearest one before the first and after the last.
class ObservationPattern {
 public:
  /// Everything is observed.
  ObservationPattern() = default;
  ObservationPattern(const Dataset& data, std::span<const Index> paths, const DevicePtr& device);

  /// Differentiable. Unobserved values of `paths`, which must be finite, have no effect.
  Var operator()(const Var& paths) const;
  /// Up to each path's last observation. Empty if every path has full length.
  const std::vector<Index>& lengths() const { return lengths_; }

  /// 1 or 0 for each value; undefined if all were observed.
  const Var& observed() const { return observed_; }

 private:
  std::vector<Index> sources_;  ///< [2, values]: the observations before and after each value.
  Var weights_;
  Var observed_;
  std::vector<Index> lengths_;
};

/// Real paths, and what generated ones need to be comparable with them. A critic shown exact generated paths beside
/// interpolated real ones learns to spot the interpolation, so generated paths go through `pattern` too.
struct Batch {
  Var real;
  Var condition;
  ObservationPattern pattern;

  Index size() const { return real.shape()[0]; }
};

/// Scaled paths on a device.
class BatchSource {
 public:
  BatchSource(Dataset scaled, const DevicePtr& device);

  const Dataset& data() const { return data_; }
  Batch select(const std::vector<Index>& paths) const;
  /// Drawn with replacement.
  Batch draw(Seed seed, Index count) const;
  /// Evenly spaced; with more than there are paths, each comes several times.
  Batch spread(Index count) const;

 private:
  Dataset data_;
  bool has_gaps_;
  Var values_;
  Var conditions_;
};

}  // namespace fusde
