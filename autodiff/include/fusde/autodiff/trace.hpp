// Turns a function of tape ops into a program. The function is called on traced tensors, which hold Ids and no numbers;
// the ops that meet them add to a graph, and whatever else they read becomes a port.
#pragma once

#include <memory>
#include <vector>

#include <fusde/autodiff/tape.hpp>
#include <fusde/kernels/backend.hpp>

namespace fusde {

/// A function of some arguments and ports, for each path.
struct Program {
  Graph graph;
  std::vector<Port> ports;
  std::vector<Ids> outputs;

  /// Whether the kernels take one of this size.
  bool fits() const;
  bool holds_weights(int port) const;
};

inline constexpr Index kMostProgramValues = Index{1} << 18;
inline constexpr Index kMostProgramWeights = Index{1} << 22;

class Trace : public std::enable_shared_from_this<Trace> {
 public:
  /// The port of `scalars`: constants are data, so that functions which differ only in them share a program.
  static constexpr int kScalarPort = 0;

  /// `like` has a row for each path.
  explicit Trace(Tensor like);

  /// The trace that one of the operands is part of, or null.
  static Trace* of(std::initializer_list<const Var*> operands);

  /// [paths, size]
  Var argument(int index, Index size);
  /// One path's Ids. Throws Untraceable if the paths were mixed.
  Ids ids_of(const Var& x);

  // What the tape's ops call.

  /// `x` broadcast to `shape`, as part of the trace.
  Var lifted(const Var& x, const Shape& shape);
  Tensor map(Map map, const Var& a, const Var& b);
  Tensor view(const Var& x, Shape shape);
  /// The parts side by side along the middle axis; then result position m is the sum of positions `sources[m]`.
  Tensor rearrange(const Vars& parts, Extents extents, const std::vector<Ids>& sources, Shape shape);
  Tensor multiply(const Var& a, const Var& b, Product product, ProductSizes sizes);

  Program program;
  Vars inputs;  ///< One for each port, undefined for the scalars.
  std::vector<double> scalars;

 private:
  Tensor traced(Shape shape, Ids ids);
  /// Stands for a value of several paths, which a program cannot compute but may leave unused.
  Tensor mixed(Shape shape) { return traced(std::move(shape), {}); }
  Ids known_ids(const Var& x);
  Ids scaled(double factor, const Ids& x);
  Ids scalar(double value, std::size_t count);
  int port_of(const Var& x, bool by_path);
  Index paths() const { return like_.shape()[0]; }

  Tensor like_;
};

}  // namespace fusde
