#pragma once

#include <vector>

#include <fusde/core/array.hpp>
#include <fusde/core/philox.hpp>
#include <fusde/kernels/noise_term.hpp>

namespace fusde {

/// What a device needs to draw increments itself. A step's increment is the sum over its terms of
/// `scale * normal(seed, path, channel)`; docs/noise.md fixes that function.
struct NoisePlan {
  std::vector<NoiseTerm> terms;
  std::vector<Index> first_term{0};  ///< One entry for each step, then the number of terms.

  Index steps() const { return static_cast<Index>(first_term.size()) - 1; }
  /// Closes a step over the terms added since the last one.
  void end_step() { first_term.push_back(static_cast<Index>(terms.size())); }
};

}  // namespace fusde
