// Programs: straight lists of coarse ops on one path's numbers.
#pragma once

#include <array>
#include <cstddef>
#include <functional>
#include <unordered_map>
#include <vector>

#include <fusde/kernels/map_op.hpp>

namespace fusde {

/// One number of one path. An operand is any list of them, so slices, concatenation, broadcasts and transposes are
/// lists and not ops.
using Id = int;
using Ids = std::vector<Id>;

inline constexpr Id kZero = 0;
inline constexpr Id kOne = 1;
inline constexpr int kAbsent = -1;

/// `first`, `first + stride`, and so on.
Ids sequence(int first, int count, int stride = 1);
/// `from[positions[i]]`
Ids pick(const Ids& from, const Ids& positions);
Ids joined(Ids first, const Ids& second);

/// Weights that all paths share, wherever they lie in a port: entry (r, c) is at `rows[r] + columns[c]`.
struct Matrix {
  int port;
  Ids rows;
  Ids columns;
  int bias_port = kAbsent;
  Ids biases;

  bool operator==(const Matrix&) const = default;
};

/// Some numbers of a port. `column` says where each iteration of a scan lists its row, if the port has rows.
struct Place {
  int port = kAbsent;
  int offset = 0;
  int column = kAbsent;
  bool uniform = false;  ///< The same for every path and iteration.

  bool operator==(const Place&) const = default;
};

struct Node {
  enum class Kind {
    kConstant,  ///< `map.alpha`
    kArgument,
    kRead,
    kMap,
    kSum,    ///< Of `index` equal parts of its operand.
    kDense,  ///< Matrix `index` times its operand.
    // Effects, whose one Id only stands for them.
    kWrite,
    kOuter,  ///< Adds the second operand times the first, over all paths, to matrix `index`.
  };

  Kind kind;
  int size = 1;
  std::array<Ids, 3> operands;
  Map map{};
  Place place;
  int index = 0;
  bool biased = false;
  Id first = 0;

  Ids ids() const { return sequence(first, size); }
  bool is_effect() const { return kind >= Kind::kWrite; }
  bool operator==(const Node&) const = default;
};

/// Nodes in an order in which they can run. Asking twice for the same op gives the same Ids, and work on kZero and kOne
/// is left out.
class Graph {
 public:
  Graph();

  const std::vector<Node>& nodes() const { return nodes_; }
  const std::vector<Matrix>& matrices() const { return matrices_; }
  int values() const { return static_cast<int>(owners_.size()); }
  int owner(Id id) const { return owners_[id]; }
  const Node& node_of(Id id) const { return nodes_[owner(id)]; }
  /// Whether the Ids are all of one node's, in order.
  bool is_whole(const Ids& ids) const;

  Id constant(double value);
  Ids argument(int index, int size);
  Ids read(Place place, int size);
  Ids map(Map map, const Ids& a, const Ids& b = {});
  Ids add(const Ids& a, const Ids& b) { return map({MapOp::kCombine, 1, 1}, a, b); }
  Ids multiply(const Ids& a, const Ids& b) { return map({MapOp::kMultiply}, a, b); }
  /// `terms` is [count, results].
  Ids sum(int count, const Ids& terms);
  Ids dense(const Matrix& matrix, const Ids& x, bool biased = false);
  Id write(Place place, const Ids& values);
  Id outer(const Matrix& gradient, const Ids& x, const Ids& cotangent, bool biased);

  /// The same numbers as a node of their own, in which derivatives can be taken.
  Ids variable(const Ids& x);
  /// The same numbers, computed in this order if they are a dense layer's outputs or elementwise functions of them.
  Ids reordered(const Ids& x, int depth = 8);

  /// For each node, whether `roots` depend on it. The search does not go on past nodes that are `given`.
  std::vector<bool> needed_by(const Ids& roots, const std::vector<bool>& given = {}) const;

  /// Gives the Ids that stand for a node, whose operands have been translated, or none to have it copied.
  using Substitute = std::function<Ids(int index, const Node& node)>;
  /// Copies another graph's wanted nodes, or all, and returns the translation of its Ids. `ports` translates the ports
  /// of its matrices.
  Ids absorb(const Graph& source, const std::vector<bool>& wanted, const Substitute& substitute, const Ids& ports = {});

  std::size_t hash() const;
  bool operator==(const Graph& other) const { return nodes_ == other.nodes_ && matrices_ == other.matrices_; }

 private:
  Ids append(Node node);
  Ids find_or_append(Node node);
  int index_of(const Matrix& matrix);
  Ids with_bias(const Ids& product, const Ids& bias);

  std::vector<Node> nodes_;
  std::vector<Matrix> matrices_;
  std::vector<int> owners_;
  std::unordered_multimap<std::size_t, int> by_hash_;
};

}  // namespace fusde
