#pragma once

#include <array>
#include <span>

#include "cpu/noise.hpp"
#include "cpu/packing.hpp"

namespace fusde::cpu {

/// One tile of paths, which stays in one core's cache for all its iterations.
struct Tile {
  const Listing* listing;
  std::span<const int> iterations;
  int columns;
  bool backwards;
  const float* weights;
  const PackedMatrix* weight_places;
  const PackedMatrix* gradient_places;
  std::span<const PortView> ports;
  const std::array<NoisePlan, 2>* noise;
  std::uint64_t first_drawn;  ///< The index of the batch's first path in the noise.
  Index checkpoint_size;

  Index first;  ///< In the batch.
  int paths;    ///< The rest of the tile repeats the last of them.
  float* memory;
  float* sums;  ///< The packed gradients, and then those that all paths share.
};

void run_tile(const Tile& tile);

}  // namespace fusde::cpu
