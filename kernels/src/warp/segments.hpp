#pragma once

#include <set>
#include <span>
#include <vector>

#include <fusde/kernels/scan.hpp>

namespace fusde {

/// Where nodes are cut into segments, each of which starts at the first row of a register. They are cut where slices
/// and concatenations meet, so that most elementwise ops find their operands in their own threads.
class Segments {
 public:
  /// `orders` has each phase's nodes.
  Segments(const ScanProgram& program, const std::vector<std::vector<Node>>& orders);

  /// The positions in each of the node's segments.
  std::vector<Ids> of(const Node& node) const;
  /// The positions in each run of `ids` that lies in one segment. Short runs come last, as one list if there are more
  /// than `most_short` of them.
  std::vector<Ids> runs(const Ids& ids, int most_short) const;

 private:
  // `length` consecutive numbers of one node that are read for as many of another.
  struct Link {
    Id reader;
    Id source;
    int length;
  };

  void link(const Node& reader, std::span<const Id> operand, bool elementwise);
  bool offer(Id cut);
  bool pass_cuts(Id from, Id to, int length);

  const Graph& graph_;
  std::vector<Link> links_;
  std::set<Id> cuts_;  ///< The Ids that begin a segment, other than a node's first.
};

}  // namespace fusde
