// The derivative of every elementwise op, for the tape and for programs alike.
#pragma once

#include <numbers>

#include <fusde/kernels/map_op.hpp>

namespace fusde {

/// `u` times the derivative of `y = map(a, b)` in one operand, or an empty Value for zero. The Jacobian is diagonal, so
/// `u` may be a cotangent or a tangent. `apply(map, a, b)` computes an op.
template <class Value, class Apply>
Value times_slope(Map map, int operand, const Value& u, const Value& a, const Value& b, const Value& y,
                  const Apply& apply) {
  const auto of = [&](MapOp op, const Value& x, const Value& other = {}) -> Value { return apply({op}, x, other); };
  const auto line = [&](double alpha, const Value& x, double beta = 0) -> Value {
    return alpha == 1 && beta == 0 ? x : apply({MapOp::kAffine, alpha, beta}, x, Value());
  };
  const auto times = [&](const Value& x, const Value& factor) { return of(MapOp::kMultiply, x, factor); };
  const auto unless = [&](const Value& x, const Value& flag) { return of(MapOp::kWhere, x, line(-1, flag, 1)); };
  const bool first = operand == 0;
  switch (map.op) {
    case MapOp::kCopy: return u;
    case MapOp::kAffine:
    case MapOp::kCombine: return line(first ? map.alpha : map.beta, u);
    case MapOp::kTanh: return of(MapOp::kTanhSlope, u, y);
    case MapOp::kSigmoid: return of(MapOp::kSigmoidSlope, u, y);
    case MapOp::kSoftplus: return times(u, of(MapOp::kSigmoid, a));
    case MapOp::kRelu: return of(MapOp::kWhere, u, y);
    case MapOp::kSilu: return times(u, apply({MapOp::kSiluSlope, map.alpha}, a, Value()));
    case MapOp::kSiluSlope: {
      const Value gate = of(MapOp::kSigmoid, a);
      return times(u, of(MapOp::kSigmoidSlope, line(map.alpha, times(a, line(-2, gate, 1)), 2 * map.alpha), gate));
    }
    case MapOp::kAbs: return times(u, of(MapOp::kSign, a));
    case MapOp::kClamp: return of(MapOp::kWhere, u, of(MapOp::kEqual, a, y));
    case MapOp::kExp: return times(u, y);
    case MapOp::kExpm1: return times(u, line(1, y, 1));
    case MapOp::kLog: return of(MapOp::kDivide, u, a);
    case MapOp::kLog1p: return of(MapOp::kDivide, u, line(1, a, 1));
    case MapOp::kSqrt: return times(line(0.5, u), of(MapOp::kReciprocalOrZero, y));
    case MapOp::kSin: return times(u, of(MapOp::kCos, a));
    case MapOp::kCos: return times(u, line(-1, of(MapOp::kSin, a)));
    case MapOp::kAtan: return of(MapOp::kDivide, u, line(1, times(a, a), 1));
    case MapOp::kErf: return times(u, line(2 * std::numbers::inv_sqrtpi, of(MapOp::kExp, line(-1, times(a, a)))));
    case MapOp::kReciprocalOrZero: return times(line(-1, times(u, y)), y);
    case MapOp::kMultiply: return times(u, first ? b : a);
    case MapOp::kDivide: return first ? of(MapOp::kDivide, u, b) : line(-1, times(of(MapOp::kDivide, u, b), y));
    // The masks turn 0 * infinity into 0, where the exponent or the power is zero.
    case MapOp::kPower:
      return times(u, first ? of(MapOp::kWhere, times(b, of(MapOp::kPower, a, line(1, b, -1))), of(MapOp::kAbs, b))
                            : of(MapOp::kWhere, times(y, of(MapOp::kLog, a)), of(MapOp::kAbs, y)));
    case MapOp::kMaximum:
    case MapOp::kMinimum: {
      const Value takes_b = map.op == MapOp::kMaximum ? of(MapOp::kLess, a, b) : of(MapOp::kLess, b, a);
      return first ? unless(u, takes_b) : of(MapOp::kWhere, u, takes_b);
    }
    case MapOp::kWhere: return first ? of(map.op, u, b) : Value();
    case MapOp::kTanhSlope: return first ? of(map.op, u, b) : line(-2, times(times(u, a), b));
    case MapOp::kSigmoidSlope: return first ? of(map.op, u, b) : times(times(u, a), line(-2, b, 1));
    default: return {};
  }
}

}  // namespace fusde
