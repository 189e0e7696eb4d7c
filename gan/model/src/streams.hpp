#pragma once

#include <span>

#include <fusde/core/array.hpp>
#include <fusde/core/philox.hpp>

namespace fusde {

/// The children of a sampling seed. The numbering is frozen: it decides every sampled path.
enum SamplingStream { kInitialNoise, kBrownianNoise, kLabels, kPathLaw };

/// `bounds` are the running totals of the labels' shares.
inline Index draw_label(std::span<const double> bounds, Seed seed, std::uint64_t path) {
  return weighted_draw(split_seed(seed, kLabels), path, bounds.data(), std::ssize(bounds));
}

}  // namespace fusde
