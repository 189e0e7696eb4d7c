// A channel's formulas, written once for a double on the host and for a Var on the tape.
#pragma once

#include <algorithm>
#include <cmath>

#include <fusde/autodiff/ops.hpp>
#include <fusde/gan/channel.hpp>

namespace fusde::formulas {

using fusde::clamp, fusde::exp, fusde::expm1, fusde::floor, fusde::less, fusde::log, fusde::maximum, fusde::minimum,
    fusde::softplus;
using std::clamp, std::exp, std::expm1, std::floor, std::log;

inline double softplus(double x) { return std::max(x, 0.0) + std::log1p(std::exp(-std::abs(x))); }
inline double maximum(double a, double b) { return std::max(a, b); }
inline double minimum(double a, double b) { return std::min(a, b); }
inline double less(double a, double b) { return a < b ? 1 : 0; }
inline double divided(double x, double by) { return x / by; }
inline Var divided(const Var& x, double by) { return x / filled(x.value(), x.shape(), by); }
inline double through(const Bands& bands, double level) { return bands(level); }
inline Var through(const Bands& bands, const Var& level) { return interpolate(level, bands.levels, bands.values); }

/// Multiples of a step. They are reached by a division, which gives the number nearest to a decimal.
class Grid {
 public:
  explicit Grid(double step) : step_(step) {
    while (step > 0 && parts_ < 1e9 && std::abs(step * parts_ - std::round(step * parts_)) > 1e-9 * step * parts_)
      parts_ *= 10;
    whole_ = parts_ < 1e9 ? std::round(step * parts_) : step * parts_;
  }

  template <class X>
  X nearest(const X& x) const {
    if (step_ == 0) return x;
    const X scaled = whole_ * floor((1 / step_) * x + 0.5);
    return parts_ == 1 ? scaled : divided(scaled, parts_);
  }

  /// The first multiple on the given side of x, which is 1 or -1.
  template <class X>
  X beyond(const X& x, double side) const {
    if (step_ == 0) return x;
    const X near = nearest(x);
    return nearest(near + side * step_ * less(side * near, side * x));
  }

 private:
  double step_;
  double parts_ = 1;
  double whole_;
};

/// Of any warp but bands.
template <class X>
X warped(const Channel& channel, const X& own) {
  if (channel.warp != Warp::kSoftplus) return channel.warp == Warp::kLog ? log(own) : own;
  const X knees = (1 / channel.knee) * own;
  return knees + log(-expm1(-knees));
}

template <class X>
X unwarped(const Channel& channel, const X& level) {
  switch (channel.warp) {
    case Warp::kLog: return exp(level);
    case Warp::kSoftplus: return channel.knee * softplus(level);
    case Warp::kBands: return through(channel.bands, level);
    default: return level;
  }
}

/// 1 if a related channel's gap counts upwards, and otherwise -1.
inline double side_of(const Channel& channel) { return channel.relation == Relation::kBelow ? -1 : 1; }

/// What a related channel's gap is measured from. `value_of` gives a channel's value by its index.
template <class Values>
auto reference_of(const Channel& channel, const Values& value_of) {
  auto reference = value_of(channel.others.front());
  for (const Index other : std::span(channel.others).subspan(1))
    reference = side_of(channel) > 0 ? maximum(reference, value_of(other)) : minimum(reference, value_of(other));
  return reference;
}

}  // namespace fusde::formulas
