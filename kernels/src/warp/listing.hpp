#pragma once

#include <string>
#include <vector>

#include <fusde/kernels/scan.hpp>

#include "warp/instruction.hpp"
#include "warp/panel.hpp"

namespace fusde {

/// A scan's instructions for a GPU.
struct WarpListing {
  /// How to divide `shared_bytes`. A kernel that is compiled for one listing has real registers.
  WarpLayout layout(std::size_t shared_bytes, bool real_registers, bool shares_weights, bool coarse) const;

  int warps = 0;
  int registers = 0;
  int floats = 0;  ///< Of working memory, without the registers.
  std::vector<WarpInstruction> instructions;
  /// Where the instructions of each phase begin, then the closing's, then the opening's, and where those end.
  Ids stretches;
  /// A port and an offset for each bias, then lists of addresses, and the panels' lists.
  Ids tables;
  int biases = 0;

  std::vector<Panel> weights;
  int weight_fragments = 0;
  int home_fragments = 0;  ///< The first of those, of which the rest are transposes.
  std::vector<Panel> gradients;
  int gradient_fragments = 0;
  Ids rounds;            ///< Where each run of gradients ends in which no two have a number in common.
  Ids shared_gradients;  ///< The ports that kAddShared adds to.
};

WarpListing compile_for_warps(ScanProgram program, int most_warps);

/// CUDA source for `fusde_scan`: the interpreter, with the listing and the layout as constants.
std::string specialised_source(const WarpListing& listing, const WarpLayout& layout);

}  // namespace fusde
