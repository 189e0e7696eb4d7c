#pragma once

#include <cstdint>

#include <fusde/autodiff/tape.hpp>
#include <fusde/sde/brownian_interval.hpp>

namespace fusde {

/// What drives a solve: the z of `dx = f dt + g dz`, as its increments over the solve's steps.
class Control {
 public:
  /// Brownian noise, which the kernels draw themselves. Row i of the batch is path `first_path + i`.
  static Control brownian(BrownianInterval& motion, const TimeGrid& times, std::uint64_t first_path = 0);
  /// The caller's own increments, [batch, steps, channels].
  static Control from_increments(Var increments);
  /// The piecewise linear path through `points`, [batch, points, channels], stepped from point to point.
  static Control linear(const Var& points);
  /// The same path, with its points at `knots`, stepped over `times`.
  static Control linear(const Var& points, const TimeGrid& knots, const TimeGrid& times);

  Index steps() const { return increments_.defined() ? increments_.shape()[1] : noise_.steps(); }
  Index channels() const { return channels_; }
  /// Undefined for Brownian noise.
  const Var& increments() const { return increments_; }
  const NoisePlan& noise() const { return noise_; }
  std::uint64_t first_path() const { return first_path_; }

 private:
  Control() = default;

  Var increments_;
  NoisePlan noise_;
  std::uint64_t first_path_ = 0;
  Index channels_ = 0;
};

/// The values at `times`, [batch, times, channels], of the piecewise linear path with `points` at `knots`.
Var interpolate(const Var& points, const TimeGrid& knots, const TimeGrid& times);

}  // namespace fusde
