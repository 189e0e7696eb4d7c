// The elementwise ops on vectors of float32. Compiled once for each Highway target.
#if defined(FUSDE_CPU_MAP_LANES_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef FUSDE_CPU_MAP_LANES_INL
#undef FUSDE_CPU_MAP_LANES_INL
#else
#define FUSDE_CPU_MAP_LANES_INL
#endif

#include <array>
#include <limits>
#include <utility>

#include "cpu/simd-inl.hpp"
#include "shared/map_element.hpp"

HWY_BEFORE_NAMESPACE();
namespace fusde::cpu::HWY_NAMESPACE {

inline constexpr float kInfinity = std::numeric_limits<float>::infinity();

HWY_INLINE Real absolute(Real x) { return hn::Abs(x.lanes); }
HWY_INLINE Real if_equal(Real a, Real b, Real yes, Real no) {
  return hn::IfThenElse(hn::Eq(a.lanes, b.lanes), yes.lanes, no.lanes);
}

/// `fast`, but for the lanes where `inside` is 0, which the C library computes.
HWY_NOINLINE inline Real mended(MapOp op, Real fast, Real inside, Real a, Real b) {
  std::array<std::array<float, kLanes>, 4> lanes;
  for (int i = 0; const Real x : {fast, inside, a, b}) store(lanes[i++].data(), x);
  for (Index i = 0; i < kLanes; ++i) {
    if (lanes[1][i] == 0) lanes[0][i] = map_element(op, lanes[2][i], lanes[3][i], 0.0F, 0.0F, 0.0F);
  }
  return load(lanes[0].data());
}

/// Highway's functions each hold on a range.
HWY_INLINE Real within(Real low, Real x, Real high, MapOp op, Real fast, Real a, Real b = 0.0F) {
  const auto inside = hn::And(hn::Lt(low.lanes, x.lanes), hn::Lt(x.lanes, high.lanes));
  return hn::AllTrue(Floats(), inside) ? fast : mended(op, fast, hn::IfThenElseZero(inside, Real(1.0F).lanes), a, b);
}

/// The Taylor series near zero, and elsewhere formula 7.1.26 of Abramowitz and Stegun. Absolute error under 4e-7.
HWY_INLINE Real erf_of(Real x) {
  const Real square = x * x;
  const Real t = quotient(1.0F, mul_add(absolute(x), 0.3275911F, 1.0F));
  const Real tail = t * polynomial(t, 0.254829592F, -0.284496736F, 1.421413741F, -1.453152027F, 1.061405429F);
  const Real near = x * polynomial(square, 1.1283791671F, -0.3761263890F, 0.1128379167F, -0.0268661706F, 0.0052239776F);
  return if_less(square, 0.16F, near, with_sign_of(absolute(mul_add(-tail, exp_nonpositive(-square), 1.0F)), x));
}

template <MapOp kOp>
HWY_INLINE Real library_lanes(Real a, Real b) {
  constexpr float kMostAngle = 39000;
  constexpr float kMostExponent = 88;
  const Floats tag;
  switch (kOp) {
    case MapOp::kExp: return within(-kInfinity, a, kMostExponent, kOp, hn::Exp(tag, at_least(-104.0F, a).lanes), a);
    case MapOp::kExpm1: return within(-kMostExponent, a, kMostExponent, kOp, hn::Expm1(tag, a.lanes), a);
    case MapOp::kLog: return within(0.0F, a, kInfinity, kOp, log_of(a), a);
    case MapOp::kLog1p: return within(-0.5F, a, kInfinity, kOp, hn::Log1p(tag, a.lanes), a);
    case MapOp::kSin: return within(-kMostAngle, a, kMostAngle, kOp, hn::Sin(tag, a.lanes), a);
    case MapOp::kCos: return within(-kMostAngle, a, kMostAngle, kOp, hn::Cos(tag, a.lanes), a);
    case MapOp::kAtan: return within(-kInfinity, a, kInfinity, kOp, hn::Atan(tag, a.lanes), a);
    default: break;
  }
  // A power's error grows with its logarithm.
  const Real exponent = if_less(0.0F, a, if_less(a, kInfinity, b * log_of(a), kInfinity), kInfinity);
  return within(-16.0F, exponent, 16.0F, kOp, hn::Exp(tag, exponent.lanes), a, b);
}

/// `map_element`, with faster activations.
template <MapOp kOp>
HWY_INLINE Real map_lanes(Real a, Real b, Real c, Real alpha, Real beta) {
  switch (kOp) {
    case MapOp::kFill: return alpha;
    case MapOp::kCopy:
    case MapOp::kStop: return a;
    case MapOp::kAffine: return alpha * a + beta;
    case MapOp::kTanh: return tanh_of(a);
    case MapOp::kSigmoid: return sigmoid_of(a);
    case MapOp::kSoftplus: return softplus_of(a);
    case MapOp::kRelu: return relu_of(a);
    case MapOp::kSilu: return silu_of(a, alpha);
    case MapOp::kSiluSlope: return silu_slope_of(a, alpha);
    case MapOp::kAbs: return absolute(a);
    case MapOp::kSign: return if_less(a, 0.0F, -1.0F, if_less(0.0F, a, 1.0F, 0.0F));
    case MapOp::kFloor: return hn::Floor(a.lanes);
    case MapOp::kClamp: return if_less(a, alpha, alpha, if_less(beta, a, beta, a));
    case MapOp::kSqrt: return sqrt_of(a);
    case MapOp::kErf: return erf_of(a);
    case MapOp::kReciprocalOrZero: return if_equal(a, 0.0F, 0.0F, quotient(1.0F, a));
    case MapOp::kIsFinite: return if_less(absolute(a), kInfinity, 1.0F, 0.0F);
    case MapOp::kCombine: return alpha * a + beta * b;
    case MapOp::kMultiply: return a * b;
    case MapOp::kDivide: return quotient(a, b);
    case MapOp::kMaximum: return if_equal(b, b, if_less(a, b, b, a), b);
    case MapOp::kMinimum: return if_equal(b, b, if_less(b, a, b, a), b);
    case MapOp::kLess: return if_less(a, b, 1.0F, 0.0F);
    case MapOp::kEqual: return if_equal(a, b, 1.0F, 0.0F);
    case MapOp::kWhere: return if_less(0.0F, b, a, 0.0F);
    case MapOp::kTanhSlope: return a * mul_add(-b, b, 1.0F);
    case MapOp::kSigmoidSlope: return a * mul_add(-b, b, b);
    case MapOp::kLost: return if_less(absolute(a + b), kInfinity, b - ((a + b) - a), 0.0F);
    case MapOp::kMulAdd: return mul_add(alpha * a, b, c);
    default: return library_lanes<kOp>(a, b);
  }
}

template <template <MapOp> class Loop, int... kOps>
constexpr auto loops_of(std::integer_sequence<int, kOps...> /*ops*/) {
  return std::array{&Loop<static_cast<MapOp>(kOps)>::run...};
}

/// `Loop<op>::run`, for each op.
template <template <MapOp> class Loop>
inline constexpr auto kForEachMapOp = loops_of<Loop>(std::make_integer_sequence<int, kMapOps>());

}  // namespace fusde::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
