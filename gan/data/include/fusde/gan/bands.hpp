#pragma once

#include <span>
#include <utility>
#include <vector>

#include <fusde/kernels/polyline.hpp>

namespace fusde {

/// A map from a smooth scale, on which the data is about standard normal, to values. A value that repeats often owns a
/// band of that scale, as wide as its share, so a diffusion can stay at it. A flat end is a bound.
struct Bands {
  std::vector<double> levels;
  std::vector<double> values;

  /// A bound is infinite where there is none, and the tail then stays in proportion to the data's. `step` is the
  /// grid's.
  static Bands fit(std::span<const double> sorted, double step, double lower, double upper);

  double operator()(double level) const { return Polyline{levels.data(), values.data(), std::ssize(levels)}(level); }
  /// The levels that give a value within `reach` of this one. A bound's band stops where its middle is its mean.
  std::pair<double, double> band_of(double value, double reach = 0) const;
  double middle_of(double value) const;
  bool valid() const;
};

double normal_quantile(double probability);
double normal_probability(double level);

}  // namespace fusde
