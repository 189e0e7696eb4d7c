#include <algorithm>
#include <utility>

#include <fusde/autodiff/ops.hpp>
#include <fusde/core/error.hpp>

namespace fusde {
namespace {

Tensor mapped(Map map, const Var& a, const Var& b = {}) {
  Tensor out = a.value().empty_like(a.shape());
  backend_of(out).map(map, out, a.value(), b.value());
  return out;
}

// `pull_back(cotangent, input, output)` is the input's cotangent.
template <class PullBack>
Var unary(Map map, const Var& x, PullBack pull_back) {
  return record({x}, mapped(map, x), [pull_back](const RuleContext& c) {
    return Vars{pull_back(c.cotangents[0], c.inputs[0], c.outputs[0])};
  });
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

// `pull_back(context, operand)` is that operand's cotangent.
template <class PullBack>
Var binary(const char* name, Map map, const Var& a, const Var& b, PullBack pull_back) {
  require_alike(name, a.value(), b.value());
  const Shape shape = common_shape(name, a.shape(), b.shape());
  Vars operands{broadcast(a, shape), broadcast(b, shape)};
  Tensor out = mapped(map, operands[0], operands[1]);
  return record(std::move(operands), std::move(out), [pull_back](const RuleContext& c) {
    return Vars{c.needed[0] ? pull_back(c, 0) : Var(), c.needed[1] ? pull_back(c, 1) : Var()};
  });
}

Var scaled(double factor, const Var& x) { return factor == 1 ? x : factor * x; }

Var reciprocal_or_zero(const Var& x) {
  return unary({MapOp::kReciprocalOrZero}, x, [](const Var& u, const Var&, const Var& y) { return -(u * y) * y; });
}

}  // namespace

Var affine(const Var& x, double alpha, double beta) {
  return unary({MapOp::kAffine, alpha, beta}, x,
               [alpha](const Var& u, const Var&, const Var&) { return scaled(alpha, u); });
}

Var combine(double alpha, const Var& a, double beta, const Var& b) {
  return binary("add", {MapOp::kCombine, alpha, beta}, a, b, [alpha, beta](const RuleContext& c, int operand) {
    return scaled(operand == 0 ? alpha : beta, c.cotangents[0]);
  });
}

Var operator*(const Var& a, const Var& b) {
  return binary("multiply", {MapOp::kMultiply}, a, b,
                [](const RuleContext& c, int operand) { return c.cotangents[0] * c.inputs[1 - operand]; });
}

Var operator/(const Var& a, const Var& b) {
  return binary("divide", {MapOp::kDivide}, a, b, [](const RuleContext& c, int operand) {
    const Var share = c.cotangents[0] / c.inputs[1];
    return operand == 0 ? share : -(share * c.outputs[0]);
  });
}

Var tanh(const Var& x) {
  return unary({MapOp::kTanh}, x, [](const Var& u, const Var&, const Var& y) { return u * (1 - y * y); });
}

Var sigmoid(const Var& x) {
  return unary({MapOp::kSigmoid}, x, [](const Var& u, const Var&, const Var& y) { return u * y * (1 - y); });
}

Var softplus(const Var& x) {
  return unary({MapOp::kSoftplus}, x, [](const Var& u, const Var& in, const Var&) { return u * sigmoid(in); });
}

Var relu(const Var& x) {
  return unary({MapOp::kRelu}, x,
               [](const Var& u, const Var& in, const Var&) { return u * mapped({MapOp::kStep}, in); });
}

Var lipswish(const Var& x) { return (kLipswishGain * x) * sigmoid(x); }

Var abs(const Var& x) {
  return unary({MapOp::kAbs}, x,
               [](const Var& u, const Var& in, const Var&) { return u * mapped({MapOp::kSign}, in); });
}

Var exp(const Var& x) {
  return unary({MapOp::kExp}, x, [](const Var& u, const Var&, const Var& y) { return u * y; });
}

Var log(const Var& x) {
  return unary({MapOp::kLog}, x, [](const Var& u, const Var& in, const Var&) { return u / in; });
}

Var sqrt(const Var& x) {
  return unary({MapOp::kSqrt}, x,
               [](const Var& u, const Var&, const Var& y) { return (0.5 * u) * reciprocal_or_zero(y); });
}

}  // namespace fusde
