// `Real`, one vector of floats, and the shared formulas on it. Compiled once for each Highway target.
#if defined(FUSDE_CPU_SIMD_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef FUSDE_CPU_SIMD_INL
#undef FUSDE_CPU_SIMD_INL
#else
#define FUSDE_CPU_SIMD_INL
#endif

#include <numbers>

#include <hwy/contrib/math/math-inl.h>
#include <hwy/highway.h>

#include <fusde/core/array.hpp>

HWY_BEFORE_NAMESPACE();
namespace fusde::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

using Floats = hn::ScalableTag<float>;
inline constexpr Index kLanes = static_cast<Index>(hn::MaxLanes(Floats()));

#undef FUSDE_FORMULA
#define FUSDE_FORMULA HWY_INLINE
#define FUSDE_VECTOR_LAMBDA HWY_ATTR __attribute__((always_inline))

struct Real {
  Real() = default;
  HWY_INLINE Real(hn::Vec<Floats> lanes) : lanes(lanes) {}
  HWY_INLINE Real(float value) : lanes(hn::Set(Floats(), value)) {}

  hn::Vec<Floats> lanes;
};

HWY_INLINE Real load(const float* from) { return hn::LoadU(Floats(), from); }
HWY_INLINE void store(float* to, Real x) { hn::StoreU(x.lanes, Floats(), to); }
HWY_INLINE float lane_sum(Real x) { return hn::GetLane(hn::SumOfLanes(Floats(), x.lanes)); }

HWY_INLINE Real operator+(Real a, Real b) { return hn::Add(a.lanes, b.lanes); }
HWY_INLINE Real operator-(Real a, Real b) { return hn::Sub(a.lanes, b.lanes); }
HWY_INLINE Real operator*(Real a, Real b) { return hn::Mul(a.lanes, b.lanes); }
HWY_INLINE Real operator-(Real x) { return hn::Neg(x.lanes); }
HWY_INLINE Real mul_add(Real a, Real b, Real c) { return hn::MulAdd(a.lanes, b.lanes, c.lanes); }
HWY_INLINE Real quotient(Real a, Real b) { return hn::Div(a.lanes, b.lanes); }
HWY_INLINE Real minus_absolute(Real x) { return hn::Or(x.lanes, hn::SignBit(Floats())); }
HWY_INLINE Real with_sign_of(Real magnitude, Real x) { return hn::CopySignToAbs(magnitude.lanes, x.lanes); }
HWY_INLINE Real if_less(Real a, Real b, Real yes, Real no) {
  return hn::IfThenElse(hn::Lt(a.lanes, b.lanes), yes.lanes, no.lanes);
}
// Only x86's maximum is known to pass on a NaN in its second operand.
HWY_INLINE Real at_least(Real floor, Real x) {
  return HWY_ARCH_X86 && HWY_TARGET <= HWY_SSE4 ? Real(hn::Max(floor.lanes, x.lanes)) : if_less(x, floor, floor, x);
}
HWY_INLINE Real log_of(Real x) { return hn::Log(Floats(), x.lanes); }
HWY_INLINE Real sqrt_of(Real x) { return hn::Sqrt(x.lanes); }
HWY_INLINE Real cos_pi(Real x) { return hn::Cos(Floats(), (x * std::numbers::pi_v<float>).lanes); }
HWY_INLINE Real sin_pi(Real x) { return hn::Sin(Floats(), (x * std::numbers::pi_v<float>).lanes); }

/// Half the work of Highway's Exp, which also covers positive arguments and denormal results.
HWY_INLINE Real exp_nonpositive(Real x) {
  // Adding 1.5 * 2^23 + 127 leaves the power's rounded, biased exponent in the low bits.
  constexpr float kShifter = 0x1.8p23F + 127;
  const Real power = at_least(-88.0F, x) * std::numbers::log2e_v<float>;
  const Real shifted = power + kShifter;
  const Real fraction = power - (shifted - kShifter);
  Real series = 0.0013264664F;
  for (const float coefficient : {0.0096715124F, 0.0555073389F, 0.240222421F, 0.6931469775F, 1.0F}) {
    series = mul_add(series, fraction, coefficient);
  }
  return series * hn::BitCast(Floats(), hn::ShiftLeft<23>(hn::BitCast(hn::RebindToSigned<Floats>(), shifted.lanes)));
}

#include "shared/formulas.inc"

}  // namespace fusde::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
