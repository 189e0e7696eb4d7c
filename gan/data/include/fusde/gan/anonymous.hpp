// People share models and reports in place of their data, so these hold stand-ins for single records' values.
#pragma once

#include <algorithm>
#include <cmath>
#include <numeric>
#include <span>
#include <utility>

#include <fusde/core/array.hpp>

namespace fusde {

inline constexpr Index kNeighbours = 5;

/// For the value of this rank: the mean of it and its neighbours.
inline double mean_near(std::span<const double> sorted, Index rank) {
  const Index size = std::min(kNeighbours, std::ssize(sorted));
  const auto block = sorted.subspan(std::clamp<Index>(rank - size / 2, 0, std::ssize(sorted) - size), size);
  return std::clamp(std::reduce(block.begin(), block.end()) / static_cast<double>(size), block.front(), block.back());
}

/// For two extremes that differ: a range around them, with two digits of its width.
inline std::pair<double, double> rounded_outwards(double low, double high) {
  const double unit = std::pow(10, std::floor(std::log10(high - low)) - 1);
  return {unit * std::floor(low / unit), unit * std::ceil(high / unit)};
}

}  // namespace fusde
