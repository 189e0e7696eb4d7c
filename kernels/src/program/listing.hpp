#pragma once

#include <vector>

#include <fusde/kernels/scan.hpp>

#include "program/instruction.hpp"

namespace fusde {

/// A scan's instructions for one shape of tile.
struct Listing {
  TileShape shape;
  std::vector<Instruction> instructions;
  std::vector<int> addresses;
  /// The program's phases, then what a tile does before its first iteration, and after its last.
  std::vector<Stretch> stretches;
  std::vector<Matrix> weights;
  std::vector<Matrix> gradients;
  Ids shared_gradients;  ///< The ports that kAddShared adds to.
  int floats = 0;        ///< Of working memory.
};

Listing compile(ScanProgram program, TileShape shape);
/// For tiles of one chunk.
void mark_barriers(Listing& listing);

/// The views of a job's ports. Shared gradients are placed from `sums` on, which is moved past them.
std::vector<PortView> port_views(const ScanProgram& program, const Listing& listing, Index batch,
                                 std::span<const Tensor> tensors, Index& sums);

}  // namespace fusde
