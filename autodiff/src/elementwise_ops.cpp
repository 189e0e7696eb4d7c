#include <algorithm>
#include <cmath>
#include <numbers>
#include <utility>

#include <fusde/autodiff/mlp_layout.hpp>
#include <fusde/autodiff/ops.hpp>
#include <fusde/autodiff/trace.hpp>
#include <fusde/core/error.hpp>
#include <fusde/kernels/map_rules.hpp>

namespace fusde {
namespace {

Tensor mapped(Map map, const Var& a, const Var& b) {
  if (Trace* trace = Trace::of({&a})) return trace->map(map, a, b);
  Tensor out = a.value().empty_like(a.shape());
  backend_of(out).map(map, out, a.value(), b.value());
  return out;
}

Shape common_shape(const char* name, const Shape& a, const Shape& b) {
  Shape shape = a.size() >= b.size() ? a : b;
  for (std::size_t back = 1; back <= std::min(a.size(), b.size()); ++back) {
    const Index left = a[a.size() - back];
    const Index right = b[b.size() - back];
    require(left == right || left == 1 || right == 1, "[", name, "] shapes ", a, " and ", b, " do not broadcast");
    shape[shape.size() - back] = left == 1 ? right : left;
  }
  return shape;
}

const char* name_in_errors(MapOp op) {
  return op == MapOp::kCombine ? "add" : op == MapOp::kMultiply ? "multiply" : op == MapOp::kDivide ? "divide" : "map";
}

}  // namespace

Var elementwise(Map map, const Var& a, const Var& b) {
  Vars operands{a, b};
  if (operand_count(map.op) == 2) {
    require_alike(name_in_errors(map.op), a.value(), b.value());
    const Shape shape = common_shape(name_in_errors(map.op), a.shape(), b.shape());
    Trace* trace = Trace::of({&a, &b});
    for (Var& operand : operands)
      operand = trace != nullptr ? trace->lifted(operand, shape) : broadcast(operand, shape);
  }
  Tensor out = mapped(map, operands[0], operands[1]);
  return record(std::move(operands), std::move(out), [map](const RuleContext& c) {
    Vars cotangents(2);
    for (const int i : {0, 1}) {
      if (c.needed[i])
        cotangents[i] = times_slope(map, i, c.cotangents[0], c.inputs[0], c.inputs[1], c.outputs[0], elementwise);
    }
    return cotangents;
  });
}

Var lipswish(const Var& x) { return elementwise(map_of(Activation::kLipswish), x); }

Var gelu(const Var& x) { return x * affine(erf((1 / std::numbers::sqrt2) * x), 0.5, 0.5); }

Var elu(const Var& x) { return relu(x) + expm1(clamp(x, -HUGE_VAL, 0)); }

Var where(const Var& condition, const Var& yes, const Var& no) {
  return elementwise({MapOp::kWhere}, yes, condition) +
         elementwise({MapOp::kWhere}, no, 1 - elementwise({MapOp::kSign}, relu(condition)));
}

Var interpolate(const Var& at, std::vector<double> x, std::vector<double> y) {
  require(x.size() >= 2 && x.size() == y.size() && std::ranges::is_sorted(x) && x[0] < x[1] && x.end()[-2] < x.back(),
          "[interpolate] it takes two or more knots in order, with no jump at either end");
  const auto evaluate = [x = std::move(x), y = std::move(y)](const Var& in, bool slopes) {
    Tensor out = in.value().empty_like(in.shape());
    backend_of(out).interpolate(x, y, slopes, out, in.value());
    return out;
  };
  return record({at}, evaluate(at, false),
                [evaluate](const RuleContext& c) { return Vars{c.cotangents[0] * evaluate(c.inputs[0], true)}; });
}

Var layer_norm(const Var& x, double epsilon) {
  const Var centred = x - mean(x, -1);
  return centred / sqrt(mean(square(centred), -1) + epsilon);
}

}  // namespace fusde
