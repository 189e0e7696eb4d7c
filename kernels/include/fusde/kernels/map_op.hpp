// NVRTC reads this header too, so it includes no standard one.
#pragma once

#include <fusde/kernels/portable.hpp>

namespace fusde {

/// A function of up to three numbers a, b and c, with the constants alpha and beta.
enum class MapOp {
  kFill,  ///< alpha
  // Of a.
  kCopy,
  kStop,    ///< a, with no derivative
  kAffine,  ///< alpha a + beta
  kTanh,
  kSigmoid,
  kSoftplus,
  kRelu,
  kSilu,       ///< alpha a sigmoid(a)
  kSiluSlope,  ///< The derivative of that.
  kAbs,
  kSign,
  kFloor,
  kClamp,  ///< a, held within [alpha, beta]
  kExp,
  kExpm1,
  kLog,
  kLog1p,
  kSqrt,
  kSin,
  kCos,
  kAtan,
  kErf,
  kReciprocalOrZero,  ///< 1 / a, and 0 where a is 0
  kIsFinite,
  // Of a and b.
  kCombine,  ///< alpha a + beta b
  kMultiply,
  kDivide,
  kPower,
  kMaximum,  ///< At a tie, the derivative goes to a.
  kMinimum,
  kLess,
  kEqual,
  kWhere,         ///< a where b > 0, and otherwise 0
  kTanhSlope,     ///< a (1 - b^2)
  kSigmoidSlope,  ///< a b (1 - b)
  kLost,          ///< What rounding drops from a + b, or 0 if that is not finite.
  // Only the compiler of programs makes this one.
  kMulAdd,  ///< alpha a b + c
};

inline constexpr int kMapOps = static_cast<int>(MapOp::kMulAdd) + 1;

FUSDE_PORTABLE constexpr int operand_count(MapOp op) {
  return op == MapOp::kFill ? 0 : op < MapOp::kCombine ? 1 : op < MapOp::kMulAdd ? 2 : 3;
}

struct Map {
  MapOp op;
  double alpha = 0;
  double beta = 0;

  bool operator==(const Map&) const = default;
};

}  // namespace fusde
