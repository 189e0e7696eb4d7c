#include <algorithm>
#include <utility>

#include <fusde/autodiff/ops.hpp>
#include <fusde/autodiff/trace.hpp>
#include <fusde/core/error.hpp>

namespace fusde {
namespace {

// A tensor seen along one of its axes.
struct Along {
  Along(const char* name, const Var& x, int axis) : var(x), value(x.value()), axis(axis < 0 ? axis + rank() : axis) {
    require(x.defined() && this->axis >= 0 && this->axis < rank(), "[", name, "] shape ", x.shape(), " has no axis ",
            axis);
    for (int i = 0; i < rank(); ++i) {
      (i < this->axis ? extents.outer : i == this->axis ? extents.middle : extents.inner) *= x.shape()[i];
    }
  }

  int rank() const { return static_cast<int>(value.rank()); }
  Extents with_extent(Index extent) const { return {extents.outer, extent, extents.inner}; }

  Shape shape(Index extent) const {
    Shape result = value.shape();
    result[axis] = extent;
    return result;
  }

  // Within a tensor like this one whose axis has the given extent, from `position` on.
  Strides strides(Index extent, Index position = 0) const {
    return {position * extents.inner, extent * extents.inner, extents.inner};
  }

  // Copies this tensor into `out` at `position` along the axis.
  void place(const Tensor& out, Index position) const {
    backend_of(out).copy({extents.outer, 1, extents.middle * extents.inner}, out, strides(out.shape()[axis], position),
                         value, strides(extents.middle));
  }

  // A result with the given extent. `compute(out)` fills it or, in a trace, position m is the sum of `sources(m)`.
  template <class Sources, class Compute>
  Tensor result(Index extent, const Sources& sources, const Compute& compute) const {
    if (Trace* trace = Trace::of({&var})) return traced(*trace, {var}, extent, sources);
    Tensor out = value.empty_like(shape(extent));
    compute(out);
    return out;
  }

  template <class Sources>
  Tensor traced(Trace& trace, const Vars& parts, Index extent, const Sources& sources) const {
    std::vector<Ids> lists;
    for (int m = 0; m < extent; ++m) lists.push_back(sources(m));
    return trace.rearrange(parts, extents, lists, shape(extent));
  }

  const Var& var;
  const Tensor& value;
  int axis;
  Extents extents{1, 1, 1};
};

Ids only(Index position) { return {static_cast<int>(position)}; }

void clear(const Tensor& out) { backend_of(out).map({MapOp::kFill}, out, {}, {}); }

// Records an op that is linear in its one input, with its transpose.
template <class Transpose>
Var linear(const Var& x, Tensor out, Transpose transpose) {
  return record({x}, std::move(out),
                [transpose = std::move(transpose)](const RuleContext& c) { return Vars{transpose(c.cotangents[0])}; });
}

Var repeat(const Var& x, int axis, Index count) {
  const Along along("repeat", x, axis);
  Tensor out = along.result(
      count, [](int) { return only(0); },
      [&](const Tensor& to) {
        backend_of(to).copy(along.with_extent(count), to, along.strides(count), x.value(), {0, along.extents.inner, 0});
      });
  return linear(x, std::move(out), [axis](const Var& u) { return sum(u, axis); });
}

Var scatter_add(const Var& x, int axis, const std::vector<Index>& indices, Index extent) {
  const Along along("scatter_add", x, axis);
  const auto sources = [&](int m) {
    Ids positions = sequence(0, static_cast<int>(indices.size()));
    std::erase_if(positions, [&](int k) { return indices[k] != m; });
    return positions;
  };
  Tensor out = along.result(extent, sources, [&](const Tensor& to) {
    clear(to);
    backend_of(to).scatter_add(along.with_extent(extent), indices, to, x.value());
  });
  return linear(x, std::move(out), [axis, indices](const Var& u) { return take(u, axis, indices); });
}

}  // namespace

Var reshape(const Var& x, Shape shape) {
  require(shape.count() == x.value().count(), "[reshape] shape ", x.shape(), " cannot become ", shape);
  Trace* trace = Trace::of({&x});
  return linear(x, trace != nullptr ? trace->view(x, std::move(shape)) : x.value().view(std::move(shape)),
                [from = x.shape()](const Var& u) { return reshape(u, from); });
}

Var flatten(const Var& x) {
  const Extents extents = Along("flatten", x, 0).extents;
  return reshape(x, {extents.middle, extents.inner});
}

Var transpose(const Var& x) {
  require(x.value().rank() == 2, "[transpose] shape ", x.shape(), " is not a matrix");
  const Index rows = x.shape()[0];
  const Index columns = x.shape()[1];
  Tensor out = x.value().empty_like({columns, rows});
  backend_of(out).copy({columns, rows, 1}, out, {0, rows, 1}, x.value(), {0, 1, columns});
  return linear(x, std::move(out), [](const Var& u) { return transpose(u); });
}

Var broadcast(const Var& x, const Shape& shape) {
  if (x.shape() == shape) return x;
  require(x.shape().size() <= shape.size(), "[broadcast] shape ", x.shape(), " cannot become ", shape);
  Shape aligned = x.shape();
  aligned.insert(aligned.begin(), shape.size() - aligned.size(), 1);
  Var result = aligned == x.shape() ? x : reshape(x, aligned);
  for (int axis = static_cast<int>(shape.size()) - 1; axis >= 0; --axis) {
    if (aligned[axis] == shape[axis]) continue;
    require(aligned[axis] == 1, "[broadcast] shape ", x.shape(), " cannot become ", shape);
    result = repeat(result, axis, shape[axis]);
  }
  return result;
}

Var slice(const Var& x, int axis, Index begin, Index end) {
  const Along along("slice", x, axis);
  const Index outer = along.extents.outer;
  const Index extent = along.extents.middle;
  const Index inner = along.extents.inner;
  require(0 <= begin && begin <= end && end <= extent, "[slice] ", begin, " to ", end, " is outside axis ", axis,
          " of shape ", x.shape());
  Tensor out;
  if (outer == 1 && Trace::of({&x}) == nullptr) {
    out = x.value().view(along.shape(end - begin), begin * inner);
  } else {
    out = along.result(
        end - begin, [&](int m) { return only(begin + m); },
        [&](const Tensor& to) {
          backend_of(to).copy({outer, 1, (end - begin) * inner}, to, along.strides(end - begin), x.value(),
                              along.strides(extent, begin));
        });
  }
  return linear(x, std::move(out),
                [axis, begin, after = extent - end](const Var& u) { return pad(u, axis, begin, after); });
}

Var pad(const Var& x, int axis, Index before, Index after) {
  const Along along("pad", x, axis);
  require(before >= 0 && after >= 0, "[pad] the padding is negative");
  const Index end = before + along.extents.middle;
  Tensor out = along.result(
      end + after, [&](int m) { return m >= before && m < end ? only(m - before) : Ids(); },
      [&](const Tensor& to) {
        clear(to);
        along.place(to, before);
      });
  return linear(x, std::move(out), [axis, before, end](const Var& u) { return slice(u, axis, before, end); });
}

Var concat(const Vars& parts, int axis) {
  Vars inputs;
  std::ranges::copy_if(parts, std::back_inserter(inputs), &Var::defined);
  require(!inputs.empty(), "[concat] there is nothing to join");
  const Along first("concat", inputs.front(), axis);
  if (inputs.size() == 1) return inputs.front();
  std::vector<Index> bounds{0};
  for (const Var& input : inputs) {
    const Along along("concat", input, axis);
    require_alike("concat", first.value, input.value());
    require(along.shape(0) == first.shape(0), "[concat] shapes ", first.value.shape(), " and ", input.shape(),
            " differ off axis ", axis);
    bounds.push_back(bounds.back() + along.extents.middle);
  }
  Trace* trace = nullptr;
  for (const Var& input : inputs) trace = trace != nullptr ? trace : Trace::of({&input});
  Tensor out = trace != nullptr ? first.traced(*trace, inputs, bounds.back(), only)
                                : first.value.empty_like(first.shape(bounds.back()));
  for (std::size_t i = 0; trace == nullptr && i < inputs.size(); ++i)
    Along("concat", inputs[i], axis).place(out, bounds[i]);
  return record(std::move(inputs), std::move(out), [axis, bounds](const RuleContext& c) {
    Vars cotangents(c.inputs.size());
    for (std::size_t i = 0; i < cotangents.size(); ++i) {
      if (c.needed[i]) cotangents[i] = slice(c.cotangents[0], axis, bounds[i], bounds[i + 1]);
    }
    return cotangents;
  });
}

Var take(const Var& x, int axis, std::vector<Index> indices) {
  const Along along("take", x, axis);
  const Index extent = along.extents.middle;
  for (const Index index : indices) {
    require(index >= 0 && index < extent, "[take] ", index, " is outside axis ", axis, " of shape ", x.shape());
  }
  Tensor out = along.result(
      std::ssize(indices), [&](int m) { return only(indices[m]); },
      [&](const Tensor& to) { backend_of(to).take(along.extents, indices, to, x.value()); });
  return linear(x, std::move(out), [axis, indices = std::move(indices), extent](const Var& u) {
    return scatter_add(u, axis, indices, extent);
  });
}

// Halving keeps the gradient's cost at n log n, where a slice for each position would pad n times to full size.
Vars unstack(const Var& x) {
  if (!x.defined()) return {};
  const Index count = x.shape().at(1);
  if (count == 1) return {flatten(x)};
  Vars parts = unstack(slice(x, 1, 0, count / 2));
  std::ranges::move(unstack(slice(x, 1, count / 2, count)), std::back_inserter(parts));
  return parts;
}

Var difference(const Var& x, int axis, Index lag) {
  const Index extent = Along("difference", x, axis).extents.middle;
  return slice(x, axis, lag, extent) - slice(x, axis, 0, extent - lag);
}

Var sum(const Var& x, int axis) {
  const Along along("sum", x, axis);
  Tensor out = along.result(
      1, [&](int) { return sequence(0, static_cast<int>(along.extents.middle)); },
      [&](const Tensor& to) { backend_of(to).sum(along.extents, to, x.value()); });
  return linear(x, std::move(out),
                [axis, extent = along.extents.middle](const Var& u) { return repeat(u, axis, extent); });
}

Var sum(const Var& x) { return reshape(sum(reshape(x, {x.value().count()}), 0), {}); }

Var mean(const Var& x, int axis) {
  return (1.0 / static_cast<double>(Along("mean", x, axis).extents.middle)) * sum(x, axis);
}

Var mean(const Var& x) { return (1.0 / static_cast<double>(x.value().count())) * sum(x); }

Var count_below(const Var& x, const Var& table) {
  require_alike("count_below", x.value(), table.value());
  require(x.value().rank() == 2 && table.value().rank() == 2 && x.shape()[1] == table.shape()[1],
          "[count_below] shapes ", x.shape(), " and ", table.shape(), " are not matrices with the same columns");
  Tensor out = x.value().empty_like(x.shape());
  backend_of(out).count_below(out, x.value(), table.value());
  return out;
}

Var matmul(const Var& a, const Var& b, Product product) {
  require_alike("matmul", a.value(), b.value());
  const int a_depth = product.transpose_a ? 0 : 1;
  const int b_depth = product.transpose_b ? 1 : 0;
  require(a.value().rank() == 2 && b.value().rank() == 2 && a.shape()[a_depth] == b.shape()[b_depth],
          "[matmul] shapes ", a.shape(), " and ", b.shape(), " do not multiply");
  const ProductSizes sizes{a.shape()[1 - a_depth], b.shape()[1 - b_depth], a.shape()[a_depth]};
  Trace* trace = Trace::of({&a, &b});
  Tensor out =
      trace != nullptr ? trace->multiply(a, b, product, sizes) : a.value().empty_like({sizes.rows, sizes.columns});
  if (trace == nullptr) backend_of(out).matmul(product, sizes, out, a.value(), b.value());
  return record({a, b}, std::move(out), [product](const RuleContext& c) {
    const bool flip_a = product.transpose_a;
    const bool flip_b = product.transpose_b;
    const Var& u = c.cotangents[0];
    Vars cotangents(2);
    if (c.needed[0])
      cotangents[0] = flip_a ? matmul(c.inputs[1], u, {flip_b, true}) : matmul(u, c.inputs[1], {false, !flip_b});
    if (c.needed[1])
      cotangents[1] = flip_b ? matmul(u, c.inputs[0], {true, flip_a}) : matmul(c.inputs[0], u, {!flip_a, false});
    return cotangents;
  });
}

}  // namespace fusde
