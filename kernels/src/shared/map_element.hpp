// What each elementwise op does to one number, on either device and in either precision. NVRTC reads this header too.
#pragma once

#ifndef __CUDACC_RTC__
#include <math.h>  // NOLINT(modernize-deprecated-headers): NVRTC has these functions as global names only.
#endif

#include <fusde/kernels/map_op.hpp>
#include <fusde/kernels/portable.hpp>

namespace fusde {

/// Comparisons are written so that NaN takes the branch that passes it on.
template <class T>
FUSDE_PORTABLE T map_element(MapOp op, T a, T b, T c, T alpha, T beta) {
  const auto sigmoid = [&] { return 1 / (1 + ::exp(-a)); };
  switch (op) {
    case MapOp::kFill: return alpha;
    case MapOp::kCopy:
    case MapOp::kStop: return a;
    case MapOp::kAffine: return alpha * a + beta;
    case MapOp::kTanh: return ::tanh(a);
    case MapOp::kSigmoid: return sigmoid();
    case MapOp::kSoftplus: return (a < 0 ? 0 : a) + ::log1p(::exp(-::fabs(a)));
    case MapOp::kRelu: return a < 0 ? 0 : a;
    case MapOp::kSilu: return alpha * a * sigmoid();
    case MapOp::kSiluSlope: return alpha * sigmoid() * (1 + a * (1 - sigmoid()));
    case MapOp::kAbs: return ::fabs(a);
    case MapOp::kSign: return a < 0 ? -1 : a > 0 ? 1 : 0;
    case MapOp::kFloor: return ::floor(a);
    case MapOp::kClamp: return a < alpha ? alpha : a > beta ? beta : a;
    case MapOp::kExp: return ::exp(a);
    case MapOp::kExpm1: return ::expm1(a);
    case MapOp::kLog: return ::log(a);
    case MapOp::kLog1p: return ::log1p(a);
    case MapOp::kSqrt: return ::sqrt(a);
    case MapOp::kSin: return ::sin(a);
    case MapOp::kCos: return ::cos(a);
    case MapOp::kAtan: return ::atan(a);
    case MapOp::kErf: return ::erf(a);
    case MapOp::kReciprocalOrZero: return a == 0 ? 0 : 1 / a;
    case MapOp::kIsFinite: return isfinite(a) ? 1 : 0;
    case MapOp::kCombine: return alpha * a + beta * b;
    case MapOp::kMultiply: return a * b;
    case MapOp::kDivide: return a / b;
    case MapOp::kPower: return ::pow(a, b);
    case MapOp::kMaximum: return a < b || isnan(b) ? b : a;
    case MapOp::kMinimum: return b < a || isnan(b) ? b : a;
    case MapOp::kLess: return a < b ? 1 : 0;
    case MapOp::kEqual: return a == b ? 1 : 0;
    case MapOp::kWhere: return b > 0 ? a : 0;
    case MapOp::kTanhSlope: return a * (1 - b * b);
    case MapOp::kSigmoidSlope: return a * b * (1 - b);
    case MapOp::kLost: return isfinite(a + b) ? b - ((a + b) - a) : 0;
    case MapOp::kMulAdd: return ::fma(alpha * a, b, c);
  }
  return 0;
}

}  // namespace fusde
