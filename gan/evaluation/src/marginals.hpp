#pragma once

#include "comparison.hpp"

namespace fusde {

struct MarginalDistance {
  double ks = kNoValue;
  double wasserstein = kNoValue;  ///< In standard deviations of the real values.
};

/// Between the two sides' values at one point.
MarginalDistance marginal_distance(const Comparison& comparison, Index point, Index channel);

}  // namespace fusde
