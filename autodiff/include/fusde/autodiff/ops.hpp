// Differentiable operations. Each can be differentiated any number of times.
#pragma once

#include <vector>

#include <fusde/autodiff/tape.hpp>
#include <fusde/kernels/backend.hpp>

namespace fusde {

// Element by element. Two operands broadcast against each other as in NumPy.

/// Any op of one operand or two. <fusde/kernels/map_rules.hpp> has their derivatives.
Var elementwise(Map map, const Var& a, const Var& b = {});

/// `alpha x + beta`
inline Var affine(const Var& x, double alpha, double beta) { return elementwise({MapOp::kAffine, alpha, beta}, x); }
/// `alpha a + beta b`
inline Var combine(double alpha, const Var& a, double beta, const Var& b) {
  return elementwise({MapOp::kCombine, alpha, beta}, a, b);
}
inline Var operator*(const Var& a, const Var& b) { return elementwise({MapOp::kMultiply}, a, b); }
inline Var operator/(const Var& a, const Var& b) { return elementwise({MapOp::kDivide}, a, b); }
inline Var operator+(const Var& a, const Var& b) { return combine(1, a, 1, b); }
inline Var operator-(const Var& a, const Var& b) { return combine(1, a, -1, b); }
inline Var operator-(const Var& x) { return affine(x, -1, 0); }
inline Var operator+(const Var& x, double value) { return affine(x, 1, value); }
inline Var operator-(const Var& x, double value) { return affine(x, 1, -value); }
inline Var operator-(double value, const Var& x) { return affine(x, -1, value); }
inline Var operator*(double value, const Var& x) { return affine(x, value, 0); }
inline Var square(const Var& x) { return x * x; }

inline Var tanh(const Var& x) { return elementwise({MapOp::kTanh}, x); }
inline Var sigmoid(const Var& x) { return elementwise({MapOp::kSigmoid}, x); }
inline Var softplus(const Var& x) { return elementwise({MapOp::kSoftplus}, x); }
inline Var relu(const Var& x) { return elementwise({MapOp::kRelu}, x); }
inline Var abs(const Var& x) { return elementwise({MapOp::kAbs}, x); }
inline Var exp(const Var& x) { return elementwise({MapOp::kExp}, x); }
inline Var expm1(const Var& x) { return elementwise({MapOp::kExpm1}, x); }
inline Var log(const Var& x) { return elementwise({MapOp::kLog}, x); }
inline Var log1p(const Var& x) { return elementwise({MapOp::kLog1p}, x); }
inline Var sin(const Var& x) { return elementwise({MapOp::kSin}, x); }
inline Var cos(const Var& x) { return elementwise({MapOp::kCos}, x); }
inline Var atan(const Var& x) { return elementwise({MapOp::kAtan}, x); }
inline Var erf(const Var& x) { return elementwise({MapOp::kErf}, x); }
/// Its derivatives at zero are taken to be zero, so the norm of a zero vector has a finite gradient.
inline Var sqrt(const Var& x) { return elementwise({MapOp::kSqrt}, x); }
inline Var silu(const Var& x) { return elementwise({MapOp::kSilu, 1}, x); }
inline Var clamp(const Var& x, double low, double high) { return elementwise({MapOp::kClamp, low, high}, x); }
Var lipswish(const Var& x);
Var gelu(const Var& x);
Var elu(const Var& x);

inline Var pow(const Var& a, const Var& b) { return elementwise({MapOp::kPower}, a, b); }
inline Var maximum(const Var& a, const Var& b) { return elementwise({MapOp::kMaximum}, a, b); }
inline Var minimum(const Var& a, const Var& b) { return elementwise({MapOp::kMinimum}, a, b); }
/// 1 or 0.
inline Var less(const Var& a, const Var& b) { return elementwise({MapOp::kLess}, a, b); }
inline Var floor(const Var& x) { return elementwise({MapOp::kFloor}, x); }
/// The Polyline (<fusde/kernels/polyline.hpp>) with these knots. It does not fuse.
Var interpolate(const Var& at, std::vector<double> x, std::vector<double> y);
/// `yes` where the condition is positive.
Var where(const Var& condition, const Var& yes, const Var& no);

// Shapes. An axis counts from 0, or from -1 for the last.

Var reshape(const Var& x, Shape shape);
/// Keeps the first axis and joins the others.
Var flatten(const Var& x);
Var broadcast(const Var& x, const Shape& shape);
/// Of a matrix.
Var transpose(const Var& x);
/// Positions [begin, end) of one axis.
Var slice(const Var& x, int axis, Index begin, Index end);
/// Surrounds one axis with zeros.
Var pad(const Var& x, int axis, Index before, Index after);
/// Undefined parts are left out.
Var concat(const Vars& parts, int axis);
/// The positions of the second axis, one by one and flattened. Undefined gives none.
Vars unstack(const Var& x);
/// The given positions of one axis, which may repeat.
Var take(const Var& x, int axis, std::vector<Index> indices);
/// `x[i + lag] - x[i]` along one axis.
Var difference(const Var& x, int axis, Index lag = 1);

// Sums. Along an axis they keep it, with extent 1; over everything they give a scalar.

Var sum(const Var& x, int axis);
Var sum(const Var& x);
Var mean(const Var& x, int axis);
Var mean(const Var& x);
/// The last axis, less its mean and over its standard deviation.
Var layer_norm(const Var& x, double epsilon = 1e-5);
Var matmul(const Var& a, const Var& b, Product product = {});

/// For each element of the matrix `x`, how many entries in the same column of `table` are less. A constant.
Var count_below(const Var& x, const Var& table);

}  // namespace fusde
