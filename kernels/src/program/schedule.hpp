#pragma once

#include <fusde/kernels/scan.hpp>

namespace fusde {

/// The same scan with nothing that only derivatives need. A gradient with no rows is summed in a carried vector, and
/// written by one more phase.
ScanProgram simplified(ScanProgram program);

/// Whether a node's value is the same in all iterations, or carried between them.
bool is_resident(const ScanProgram& program, const Node& node);

/// Whether a node is a sum of many terms for its size.
bool is_reduction(const Node& node);

struct Ordering {
  /// Puts independent nodes side by side, so that a core can overlap short ones. Otherwise they are in the order that
  /// needs the least memory.
  bool by_level = false;
  bool keeps_reduced_products = false;
};

/// A phase's other nodes, in the order in which they are to run. Products that only a sum reads have been merged into
/// it, as kMulAdd or as a kSum's second operand.
std::vector<Node> schedule(const ScanProgram& program, const Phase& phase, Ordering ordering);

}  // namespace fusde
