#pragma once

#include <cstdint>
#include <vector>

#include <fusde/core/array.hpp>
#include <fusde/core/philox.hpp>

namespace fusde {

/// One path, part of the way through. It is plain data: copy it to save it, and give the copies other values of `path`
/// or `seed` to branch into different futures. Assigning one state of a sampler to another allocates nothing.
struct PathState {
  Seed seed = 0;
  std::uint64_t path = 0;
  bool antithetic = false;
  Index label = 0;
  Index point = 0;
  Index length = 0;  ///< Its points from this one on are NaN.
  std::vector<float> registers;
  std::vector<float> anchors;  ///< For each channel, the readout that later ones are measured from.
  std::vector<double> starts;
  std::vector<double> previous;  ///< The last point, for channels whose next value depends on it.
  std::vector<float> conditions;
};

}  // namespace fusde
