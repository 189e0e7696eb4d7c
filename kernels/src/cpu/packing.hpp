// Matrices in the layouts that the CPU's interpreter reads and sums.
#pragma once

#include <span>
#include <vector>

#include "program/listing.hpp"

namespace fusde::cpu {

/// Weights lie in panels, [panels, columns + 1, kPanel]: each has kPanel rows of the matrix, and the bias comes last.
inline constexpr int kPanel = 16;

/// So does a gradient, unless it is narrow. Then each entry keeps a chunk of partial sums, [rows, columns + 1, kChunk],
/// which saves turning the tile's rows round.
constexpr bool is_narrow(int paths, int rows, int columns) { return paths > 1 && (rows <= 6 || columns <= 2); }

struct PackedMatrix {
  Index offset;
  int columns;
};

struct Packing {
  explicit Packing(const std::vector<Matrix>& matrices, int gradient_paths = 0);

  std::vector<PackedMatrix> places;
  Index floats = 0;
};

/// `ports` has the host's address of each port that the matrices lie in.
void pack_weights(const std::vector<Matrix>& matrices, const Packing& packing, std::span<const PortView> ports,
                  float* packed);
/// Adds to the ports.
void unpack_gradients(const Listing& listing, const Packing& packing, const float* packed,
                      std::span<const PortView> ports);

}  // namespace fusde::cpu
