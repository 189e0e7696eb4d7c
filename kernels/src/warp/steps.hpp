#pragma once

#include <vector>

#include <fusde/kernels/scan.hpp>

#include "warp/instruction.hpp"

namespace fusde {

/// An instruction whose registers are each written once, and whose memory has not been placed.
struct WarpStep {
  /// Within an exchange, or else in working memory or a port.
  struct Address {
    int offset;
    int exchange = kAbsent;
  };

  WarpInstruction op;
  std::vector<Address> addresses;  ///< [terms, rows], or the one that `at` is.
  Ids awaited;                     ///< The steps that must lie before a barrier that lies before this one.
  int panel = kAbsent;             ///< Of the weights or the gradients.
  int first_row = 0;               ///< Within that panel.
  bool carries = false;            ///< It writes a register of the opening, for the next iteration.
};

struct WarpSteps {
  int warps = 0;
  int registers = 0;
  std::vector<WarpStep> opening;  ///< Its registers last through all the iterations.
  std::vector<std::vector<WarpStep>> phases;
  /// Panels: the parts of matrices that multiply one run of an operand. A gradient's bias is its last column.
  std::vector<Matrix> weights;
  std::vector<Matrix> gradients;
  /// A port and an offset for each number at the start of working memory.
  Ids biases;
  int resident_floats = 0;  ///< The biases and the noise.
  Ids exchanges;            ///< The floats of each.
};

/// The program must have been simplified.
WarpSteps warp_steps(const ScanProgram& program, int most_warps);

}  // namespace fusde
