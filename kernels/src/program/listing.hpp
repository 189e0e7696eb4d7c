#pragma once

#include <algorithm>
#include <vector>

#include <fusde/kernels/scan.hpp>

#include "program/instruction.hpp"
#include "program/port_view.hpp"

namespace fusde {

/// A scan's instructions for a CPU's tile of so many paths.
struct Listing {
  int paths;
  std::vector<Instruction> instructions;
  std::vector<int> addresses;
  /// The program's phases, then what a tile does before its first iteration, and after its last.
  std::vector<Stretch> stretches;
  std::vector<Matrix> weights;
  std::vector<Matrix> gradients;
  Ids shared_gradients;  ///< The ports that kAddShared adds to.
  int floats = 0;        ///< Of working memory.
};

Listing compile(ScanProgram program, int paths);

/// It is added if it is not there.
template <class T>
int position_in(std::vector<T>& list, const T& item) {
  const auto position = static_cast<int>(std::ranges::find(list, item) - list.begin());
  if (position == std::ssize(list)) list.push_back(item);
  return position;
}

/// The views of a job's ports. Shared gradients are placed from `sums` on, which is moved past them.
std::vector<PortView> port_views(const ScanProgram& program, const Ids& shared_gradients, Index batch,
                                 std::span<const Tensor> tensors, Index& sums);

}  // namespace fusde
