#include <fusde/autodiff/trace.hpp>

#include <algorithm>
#include <cmath>
#include <utility>

#include <fusde/autodiff/ops.hpp>
#include <fusde/core/error.hpp>

namespace fusde {

struct Symbol {
  std::shared_ptr<Trace> trace;
  Ids ids;  ///< Empty if the paths were mixed.
};

namespace {

// For each of the first `count` positions of `shape`, the position of `from` that is broadcast to it.
Ids broadcast_sources(const Shape& from, const Shape& shape, Index count) {
  Ids sources(count);
  for (Index i = 0; i < count; ++i) {
    for (Index rest = i, stride = 1, back = 1; back <= std::ssize(from); ++back) {
      const Index extent = shape[shape.size() - back];
      if (from[from.size() - back] != 1) sources[i] += static_cast<int>(rest % extent * stride);
      rest /= extent;
      stride *= from[from.size() - back];
    }
  }
  return sources;
}

}  // namespace

bool Program::fits() const {
  Index weights = 0;
  for (const Matrix& matrix : graph.matrices()) weights += std::ssize(matrix.rows) * std::ssize(matrix.columns);
  return graph.values() <= kMostProgramValues && weights <= kMostProgramWeights;
}

bool Program::holds_weights(int port) const {
  return std::ranges::any_of(graph.matrices(), [&](const Matrix& matrix) { return matrix.port == port; });
}

Trace::Trace(Tensor like) : program{.ports = {{0}}}, inputs(1), like_(std::move(like)) {}

Trace* Trace::of(std::initializer_list<const Var*> operands) {
  for (const Var* operand : operands) {
    if (const Symbol* symbol = operand->value().symbol()) return symbol->trace.get();
  }
  return nullptr;
}

Tensor Trace::traced(Shape shape, Ids ids) {
  require<Untraceable>(program.graph.values() <= kMostProgramValues, "the function is too large");
  return Tensor::traced(std::move(shape), like_.device(),
                        std::make_shared<Symbol>(Symbol{shared_from_this(), std::move(ids)}));
}

Var Trace::argument(int index, Index size) {
  return TapeMark::source(traced({paths(), size}, program.graph.argument(index, static_cast<int>(size))));
}

// What the tape would not differentiate, the program must not.
Ids Trace::known_ids(const Var& x) {
  if (!x.defined()) return {};
  const Symbol* symbol = x.value().symbol();
  if (symbol == nullptr) return known_ids(lifted(x, x.shape()));
  require<Untraceable>(symbol->trace.get() == this, "the function keeps a state from an earlier call");
  return x.tracked() ? symbol->ids : program.graph.map({MapOp::kStop}, symbol->ids);
}

Ids Trace::ids_of(const Var& x) {
  Ids ids = known_ids(x);
  require<Untraceable>(!ids.empty(), "the function mixes paths");
  return ids;
}

int Trace::port_of(const Var& x, bool by_path) {
  require_alike("trace", like_, x.value());
  require<Untraceable>(x.value().count() / (by_path ? paths() : 1) <= kMostProgramWeights, "the function is too large");
  for (int port = 1; port < std::ssize(inputs); ++port) {
    if (inputs[port].is(x) && program.ports[port].by_path == by_path) return port;
  }
  inputs.push_back(x);
  program.ports.push_back({static_cast<int>(x.value().count() / (by_path ? paths() : 1)), by_path});
  return static_cast<int>(inputs.size()) - 1;
}

Var Trace::lifted(const Var& x, const Shape& shape) {
  if (x.value().symbol() != nullptr) return broadcast(x, shape);
  Ids ids;
  if (!shape.empty() && shape[0] % paths() == 0 && shape.count() > 0) {
    const int port = port_of(x, x.shape().size() == shape.size() && x.shape()[0] > 1);
    ids = pick(program.graph.read({port}, program.ports[port].size),
               broadcast_sources(x.shape(), shape, shape.count() / paths()));
  }
  // The program finds this gradient, if `x` is tracked. The tape asks only if the function itself differentiates in it.
  if (!x.tracked()) return TapeMark::source(traced(shape, std::move(ids)));
  return record({x}, traced(shape, std::move(ids)),
                [](const RuleContext&) -> Vars { throw Untraceable("the function differentiates in a parameter"); });
}

Ids Trace::scalar(double value, std::size_t count) {
  scalars.push_back(value);
  const int position = program.ports[kScalarPort].size++;
  return Ids(count, program.graph.read({kScalarPort, position}, 1).front());
}

Ids Trace::scaled(double factor, const Ids& x) { return program.graph.multiply(x, scalar(factor, x.size())); }

Tensor Trace::map(Map map, const Var& a, const Var& b) {
  Ids x = known_ids(a);
  Ids y = known_ids(b);
  if (x.empty() || (b.defined() && y.empty())) return mixed(a.shape());
  if (map.op == MapOp::kAffine && map.beta != 0) {
    y = scalar(std::exchange(map.beta, 1), x.size());
    map.op = MapOp::kCombine;
  }
  if (map.op == MapOp::kAffine || map.op == MapOp::kCombine) {
    if (std::abs(map.alpha) != 1) x = scaled(std::exchange(map.alpha, 1), x);
    if (!y.empty() && std::abs(map.beta) != 1) y = scaled(std::exchange(map.beta, 1), y);
  }
  return traced(a.shape(), program.graph.map(map, x, y));
}

Tensor Trace::view(const Var& x, Shape shape) { return traced(std::move(shape), known_ids(x)); }

Tensor Trace::rearrange(const Vars& parts, Extents extents, const std::vector<Ids>& sources, Shape shape) {
  if (extents.outer % paths() != 0 || shape.count() == 0) return mixed(std::move(shape));
  const Index outer = extents.outer / paths();
  std::vector<Ids> rows(outer);
  for (const Var& part : parts) {
    if (part.value().count() == 0) continue;
    const Ids ids = known_ids(part);
    if (ids.empty()) return mixed(std::move(shape));
    const Index size = std::ssize(ids) / outer;
    for (Index o = 0; o < outer; ++o)
      rows[o].insert(rows[o].end(), ids.begin() + o * size, ids.begin() + (o + 1) * size);
  }
  std::size_t count = 1;
  for (const Ids& positions : sources) count = std::max(count, positions.size());
  Ids terms;
  for (std::size_t term = 0; term < count; ++term) {
    for (const Ids& row : rows) {
      for (const Ids& positions : sources) {
        for (Index i = 0; i < extents.inner; ++i)
          terms.push_back(term < positions.size() ? row[positions[term] * extents.inner + i] : kZero);
      }
    }
  }
  return traced(std::move(shape), program.graph.sum(static_cast<int>(count), terms));
}

Tensor Trace::multiply(const Var& a, const Var& b, Product product, ProductSizes sizes) {
  const Shape shape{sizes.rows, sizes.columns};
  if (product.transpose_a || b.value().symbol() != nullptr || sizes.rows % paths() != 0) return mixed(shape);
  const Ids x = known_ids(a);
  const auto [outputs, depth] = std::array{static_cast<int>(sizes.columns), static_cast<int>(sizes.depth)};
  const Matrix matrix{port_of(b, false), sequence(0, outputs, product.transpose_b ? depth : 1),
                      sequence(0, depth, product.transpose_b ? 1 : outputs)};
  Ids ids;
  for (auto row = x.begin(); row != x.end(); row += depth)
    ids = joined(std::move(ids), program.graph.dense(matrix, {row, row + depth}));
  return traced(shape, std::move(ids));
}

}  // namespace fusde
