#pragma once

#include <span>
#include <vector>

#include <fusde/autodiff/tape.hpp>
#include <fusde/core/philox.hpp>
#include <fusde/gan/encoded_paths.hpp>

namespace fusde {

/// Which values of some paths were observed, as the linear map that rebuilds each path from those alone: by
/// interpolation between them, and by holding the nearest one before the first and after the last.
class ObservationPattern {
 public:
  /// Everything is observed.
  ObservationPattern() = default;
  /// `anchored` is empty, or 1 for each channel that is measured from its first observation.
  ObservationPattern(const Dataset& data, const std::vector<double>& anchored, const DevicePtr& device);

  /// Differentiable. Unobserved values of `paths`, which must be finite, have no effect.
  Var operator()(const Var& paths) const;
  /// Up to each path's last observation. Empty if every path has full length.
  const std::vector<Index>& lengths() const { return lengths_; }

  /// 1 or 0 for each value; undefined if all were observed.
  const Var& observed() const { return observed_; }

 private:
  std::vector<Index> sources_;  ///< [2, values]: the observations before and after each value.
  Var weights_;
  Var anchored_;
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

/// Makes batches on a device.
class BatchSource {
 public:
  BatchSource(EncodedPaths paths, DevicePtr device);
  BatchSource(Dataset paths, DevicePtr device) : BatchSource(EncodedPaths(std::move(paths)), std::move(device)) {}

  const EncodedPaths& paths() const { return paths_; }
  const Dataset& data() const { return paths_.rows(); }
  Batch select(const std::vector<Index>& paths) const;
  /// Drawn with replacement.
  Batch draw(Seed seed, Index count) const;
  /// Evenly spaced; with more than there are paths, each comes several times.
  Batch spread(Index count) const;

 private:
  EncodedPaths paths_;
  DevicePtr device_;
  bool has_gaps_;
};

}  // namespace fusde
