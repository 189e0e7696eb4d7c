#pragma once

#include <fusde/core/array.hpp>
#include <fusde/kernels/portable.hpp>

namespace fusde {

/// A function that is linear between two or more knots, and goes on as it does at either end. `x` never decreases, and
/// an inner one may repeat, which makes a jump.
struct Polyline {
  const double* x;
  const double* y;
  Index knots;

  FUSDE_PORTABLE Index piece(double at) const {
    Index first = 0;
    for (Index left = knots - 1; left > 1; left -= left / 2) first += x[first + left / 2] <= at ? left / 2 : 0;
    return first;
  }
  FUSDE_PORTABLE double slope(Index piece) const { return (y[piece + 1] - y[piece]) / (x[piece + 1] - x[piece]); }
  FUSDE_PORTABLE double operator()(double at) const {
    const Index own = piece(at);
    return y[own] + (at - x[own]) * slope(own);
  }
};

}  // namespace fusde
