#pragma once

#include <cstdint>
#include <functional>
#include <vector>

#include <fusde/autodiff/tape.hpp>
#include <fusde/sde/brownian_interval.hpp>

namespace fusde {

/// What drives a solve: the z of `dx = f dt + g dz`. Points are [batch, knots, channels], and differentiable. A solve
/// always steps to a path's knots.
struct Control {
  /// Row i of the batch is path `first_path + i`. The motion must outlive the call to `solve`.
  static Control brownian(BrownianInterval& motion, std::uint64_t first_path = 0);
  /// The caller's own increments, [batch, steps, channels], and areas if the solver needs them.
  static Control from_increments(Var w, Var h = {}, Var area = {});
  /// The piecewise linear path through one point for each of the solve's steps.
  static Control linear(const Var& points);
  static Control linear(const Var& points, const TimeGrid& knots);
  /// Cubic pieces whose slope at each knot is that of the step before it, so the path is smooth and sees one knot ahead
  /// at most. It differs from the linear path only for steps finer than the knots.
  static Control hermite(const Var& points, const TimeGrid& knots);
  /// Time as an added first channel. In the first half of each step only time moves, and in the second only the values.
  static Control rectilinear(const Var& points, const TimeGrid& knots);

  BrownianInterval* motion = nullptr;
  std::uint64_t first_path = 0;
  Increments supplied;
  std::function<Var(const TimeGrid&)> path;  ///< Its values at some times.
  std::vector<double> knots;
  bool smooth = false;  ///< Of bounded variation, so that the calculus does not matter.
};

/// The values at `times`, [batch, times, channels], of the piecewise linear path with `points` at `knots`.
Var interpolate(const Var& points, const TimeGrid& knots, const TimeGrid& times);

}  // namespace fusde
