// The float32 formulas of the fused solves. Each back end includes this inside its own namespace, having defined
// `Real` (a float, or a vector of them), the qualifier FUSDE_FORMULA, and these primitives on Real:
//
//   mul_add  quotient  minus_absolute  with_sign_of  if_less  at_least  exp_nonpositive  log_of  sqrt_of  cos_pi sin_pi
//
// Comparisons are written so that NaN takes the branch that passes it on.

/// Coefficients from the constant term up.
FUSDE_FORMULA Real polynomial(Real /*x*/, float constant) { return constant; }

template <class... Higher>
FUSDE_FORMULA Real polynomial(Real x, float constant, Higher... higher) {
  return mul_add(polynomial(x, higher...), x, constant);
}

/// The same with a further leading coefficient of 1, which saves a multiplication.
FUSDE_FORMULA Real monic(Real x, float constant) { return x + constant; }

template <class... Higher>
FUSDE_FORMULA Real monic(Real x, float constant, Higher... higher) {
  return mul_add(monic(x, higher...), x, constant);
}

/// An odd rational function, so it stays accurate near zero. Relative error under 5e-7.
FUSDE_FORMULA Real tanh_of(Real x) {
  const Real square = x * x;
  const Real top = polynomial(square, 1259252.9F, 161194.4F, 3912.8142F, 19.222366F);
  const Real bottom = monic(square, 1281283.9F, 598581.0F, 33172.67F, 421.67404F);
  return if_less(81.0F, square, with_sign_of(1.0F, x), x * (quotient(top, bottom) + 0.017194422F));
}

FUSDE_FORMULA Real sigmoid_of(Real x) {
  const Real decay = exp_nonpositive(minus_absolute(x));
  return quotient(if_less(x, 0.0F, decay, 1.0F), decay + 1.0F);
}

FUSDE_FORMULA Real relu_of(Real x) { return at_least(0.0F, x); }

FUSDE_FORMULA Real softplus_of(Real x) {
  const Real decay = exp_nonpositive(minus_absolute(x));
  const Real log1p_ratio =
      quotient(polynomial(decay, 32.038586F, 27.819113F, 3.9781766F), monic(decay, 32.038586F, 43.838356F, 15.21876F));
  return mul_add(decay, log1p_ratio, relu_of(x));
}

FUSDE_FORMULA Real silu_of(Real x, Real gain) { return gain * x * sigmoid_of(x); }

FUSDE_FORMULA Real silu_slope_of(Real x, Real gain) {
  const Real gate = sigmoid_of(x);
  return gain * gate * mul_add(x, 1.0F - gate, 1.0F);
}

struct NormalPair {
  Real first;
  Real second;
};

/// Box-Muller on two Philox words: the top 31 bits of one, and the other as a signed integer.
FUSDE_FORMULA NormalPair normal_pair(Real radial, Real angular) {
  const Real radius = sqrt_of(-minus_absolute(2.0F * log_of(mul_add(radial, 0x1p-31F, 0x1p-32F))));
  const Real half_turns = angular * 0x1p-31F;
  return {radius * cos_pi(half_turns), radius * sin_pi(half_turns)};
}
