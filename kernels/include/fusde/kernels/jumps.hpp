// Compound Poisson jumps, added to one channel's Brownian increment. Both back ends and the Sampler use this formula.
#pragma once

#include <cmath>
#include <numbers>

#include <fusde/core/array.hpp>
#include <fusde/kernels/portable.hpp>

namespace fusde {

/// A channel's jumps arrive at a constant rate and are normal.
enum JumpParameter { kLogJumpRate, kJumpMean, kLogJumpSpread, kJumpParameters };

/// A higher rate counts as this many jumps in a step, on average.
inline constexpr double kMaxJumpsPerStep = 8;

namespace jump_detail {

inline constexpr int kMostCounted = 64;

FUSDE_PORTABLE double upper_tail(double x) { return 0.5 * std::erfc(x / std::numbers::sqrt2); }

// The count is a step function of the rate, but the increment's law is a smooth mixture of normals with Poisson
// weights. Holding the increment's quantile fixed gives `-(dF / d expected) / density`, an unbiased pathwise slope.
FUSDE_PORTABLE double slope_in_expected(double x, int count, double expected, double length, double mean,
                                        double spread) {
  const double side = x < 0 ? -1 : 1;  // the nearer tail keeps its digits
  double weight = std::exp(-expected);
  double weight_before = 0;
  double flux = 0;
  double density = 0;
  for (int n = 0; n <= kMostCounted && (n <= count + 2 || weight_before > 1e-7); ++n) {
    const double deviation = std::sqrt(length + n * spread * spread);
    const double standard = (x - n * mean) / deviation;
    flux += (weight_before - weight) * side * upper_tail(side * standard);
    density += weight * std::exp(-0.5 * standard * standard) / deviation;
    weight_before = weight;
    weight *= expected / (n + 1);
  }
  return flux / (density * std::numbers::inv_sqrtpi / std::numbers::sqrt2);
}

}  // namespace jump_detail

/// One step of one path. `in` has `channels + 2 jumps` increments, each N(0, length); of each extra pair, the first
/// decides how many jumps there are and the second their sum. `out`, which may be `in` or lie before it, gets the
/// `channels` increments with jumps added to the first few. `slopes` is null, or gets their derivatives in `laws`.
FUSDE_PORTABLE void add_step_jumps(const float* laws, Index jumps, Index channels, double length, const float* in,
                                   float* out, float* slopes) {
  const double root = std::sqrt(length);
  for (Index channel = 0; channel < jumps; ++channel) {
    const float* law = laws + channel * kJumpParameters;
    const double wanted = std::exp(double{law[kLogJumpRate]}) * length;
    const double expected = wanted > kMaxJumpsPerStep ? kMaxJumpsPerStep : wanted;
    const double quantile = jump_detail::upper_tail(in[channels + 2 * channel] / root);
    int count = 0;
    for (double weight = std::exp(-expected), beyond = 1 - weight;
         quantile < beyond && count < jump_detail::kMostCounted; beyond -= weight) {
      weight *= expected / ++count;
    }
    const double spread = std::exp(double{law[kLogJumpSpread]});
    const double scatter = std::sqrt(static_cast<double>(count)) * spread * in[channels + 2 * channel + 1] / root;
    const double x = in[channel] + count * double{law[kJumpMean]} + scatter;
    out[channel] = static_cast<float>(x);
    if (slopes == nullptr) continue;
    float* slope = slopes + channel * kJumpParameters;
    slope[kLogJumpRate] =
        static_cast<float>(expected < wanted ? 0
                                             : expected * jump_detail::slope_in_expected(x, count, expected, length,
                                                                                         law[kJumpMean], spread));
    slope[kJumpMean] = static_cast<float>(count);
    slope[kLogJumpSpread] = static_cast<float>(scatter);
  }
  for (Index channel = jumps; channel < channels; ++channel) out[channel] = in[channel];
}

}  // namespace fusde
