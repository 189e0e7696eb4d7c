// Differentiable operations. Each can be differentiated any number of times.
#pragma once

#include <vector>

#include <fusde/autodiff/tape.hpp>
#include <fusde/kernels/backend.hpp>

namespace fusde {

// Element by element. Two operands broadcast against each other as in NumPy.

/// `alpha x + beta`
Var affine(const Var& x, double alpha, double beta);
/// `alpha a + beta b`
Var combine(double alpha, const Var& a, double beta, const Var& b);
Var operator*(const Var& a, const Var& b);
Var operator/(const Var& a, const Var& b);

inline Var operator+(const Var& a, const Var& b) { return combine(1, a, 1, b); }
inline Var operator-(const Var& a, const Var& b) { return combine(1, a, -1, b); }
inline Var operator-(const Var& x) { return affine(x, -1, 0); }
inline Var operator+(const Var& x, double value) { return affine(x, 1, value); }
inline Var operator-(const Var& x, double value) { return affine(x, 1, -value); }
inline Var operator-(double value, const Var& x) { return affine(x, -1, value); }
inline Var operator*(double value, const Var& x) { return affine(x, value, 0); }
inline Var square(const Var& x) { return x * x; }

Var tanh(const Var& x);
Var sigmoid(const Var& x);
Var softplus(const Var& x);
Var relu(const Var& x);
Var lipswish(const Var& x);
Var abs(const Var& x);
Var exp(const Var& x);
Var log(const Var& x);
/// Its derivatives at zero are taken to be zero, so the norm of a zero vector has a finite gradient.
Var sqrt(const Var& x);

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
Var matmul(const Var& a, const Var& b, Product product = {});

/// For each element of the matrix `x`, how many entries in the same column of `table` are less. A constant.
Var count_below(const Var& x, const Var& table);

}  // namespace fusde
