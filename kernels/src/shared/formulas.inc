// The float32 formulas of the fused solves. Each back end includes this inside its own namespace, having defined
// `Real` (a float, or a vector of them), the qualifier FUSDE_FORMULA, and these primitives on Real:
//
//     mul_add  quotient  absolute  with_sign_of  if_less  exp_nonpositive  log_of  sqrt_of  cos_pi  sin_pi
//
// Comparisons are written so that NaN takes the branch that passes it on.

/// Coefficients from the constant term up.
FUSDE_FORMULA Real polynomial(Real /*x*/, float constant) { return constant; }

template <class... Higher>
FUSDE_FORMULA Real polynomial(Real x, float constant, Higher... higher) {
  return mul_add(polynomial(x, higher...), x, constant);
}

/// An odd rational function, so it stays accurate near zero. Relative error under 5e-7.
FUSDE_FORMULA Real tanh_of(Real x) {
  const Real square = x * x;
  const Real top = polynomial(square, 1.0F, 1.3383975e-1F, 3.4989901e-3F, 2.0661164e-5F, 1.3419684e-8F);
  const Real bottom = polynomial(square, 1.0F, 4.6717297e-1F, 2.5890184e-2F, 3.2910286e-4F, 7.8046733e-7F);
  return if_less(81.0F, square, with_sign_of(1.0F, x), quotient(x * top, bottom));
}

FUSDE_FORMULA Real sigmoid_of(Real x) {
  const Real decay = exp_nonpositive(-absolute(x));
  return quotient(if_less(x, 0.0F, decay, 1.0F), decay + 1.0F);
}

FUSDE_FORMULA Real relu_of(Real x) { return if_less(x, 0.0F, 0.0F, x); }
FUSDE_FORMULA Real step_of(Real x) { return if_less(0.0F, x, 1.0F, 0.0F); }

FUSDE_FORMULA Real softplus_of(Real x) {
  const Real decay = exp_nonpositive(-absolute(x));
  const Real log1p_ratio = polynomial(decay, 1.0F, -0.4999818026F, 0.332840618F, -0.2453685191F, 0.178471621F,
                                      -0.1090221602F, 0.0449860445F, -0.0087787703F);
  return mul_add(decay, log1p_ratio, relu_of(x));
}

struct NormalPair {
  Real first;
  Real second;
};

/// Box-Muller on two Philox words: the top 31 bits of one, and the other as a signed integer.
FUSDE_FORMULA NormalPair normal_pair(Real radial, Real angular) {
  const Real radius = sqrt_of(absolute(2.0F * log_of(mul_add(radial, 0x1p-31F, 0x1p-32F))));
  const Real half_turns = angular * 0x1p-31F;
  return {radius * cos_pi(half_turns), radius * sin_pi(half_turns)};
}

/// A number and its derivative in one direction. Code written over Real or Dual alike gives the double backward.
struct Dual {
  Real value;
  Real tangent;
};

template <class Number>
inline constexpr int kPlanes = std::is_same_v<Number, Dual> ? 2 : 1;

FUSDE_FORMULA Dual operator+(Dual a, Dual b) { return {a.value + b.value, a.tangent + b.tangent}; }
FUSDE_FORMULA Dual operator-(Dual a, Dual b) { return {a.value - b.value, a.tangent - b.tangent}; }
FUSDE_FORMULA Dual operator-(Real a, Dual b) { return {a - b.value, -b.tangent}; }
FUSDE_FORMULA Dual operator*(Real a, Dual b) { return {a * b.value, a * b.tangent}; }
FUSDE_FORMULA Dual operator*(Dual a, Dual b) {
  return {a.value * b.value, mul_add(a.value, b.tangent, a.tangent * b.value)};
}
FUSDE_FORMULA Dual mul_add(Real a, Dual b, Dual c) {
  return {mul_add(a, b.value, c.value), mul_add(a, b.tangent, c.tangent)};
}
FUSDE_FORMULA Dual mul_add(Dual a, Dual b, Dual c) {
  return {mul_add(a.value, b.value, c.value), mul_add(a.value, b.tangent, mul_add(a.tangent, b.value, c.tangent))};
}

FUSDE_FORMULA Dual tanh_of(Dual x) {
  const Real y = tanh_of(x.value);
  return {y, mul_add(-y, y, 1.0F) * x.tangent};
}
FUSDE_FORMULA Dual sigmoid_of(Dual x) {
  const Real y = sigmoid_of(x.value);
  return {y, mul_add(-y, y, y) * x.tangent};
}
FUSDE_FORMULA Dual softplus_of(Dual x) { return {softplus_of(x.value), sigmoid_of(x.value) * x.tangent}; }
FUSDE_FORMULA Dual relu_of(Dual x) { return {relu_of(x.value), step_of(x.value) * x.tangent}; }
FUSDE_FORMULA Dual step_of(Dual x) { return {step_of(x.value), 0.0F}; }

template <class Number>
FUSDE_FORMULA Number constant(Real value) {
  if constexpr (kPlanes<Number> == 2) {
    return {value, 0.0F};
  } else {
    return value;
  }
}

/// The part that a pass reports: a plain pass its values, a dual pass their tangents.
FUSDE_FORMULA Real reported(Real x) { return x; }
FUSDE_FORMULA Real reported(Dual x) { return x.tangent; }

template <class Number>
struct Activated {
  Number value;
  Number slope;
};

template <Activation kActivation, class Number>
FUSDE_FORMULA Activated<Number> activate(Number x) {
  if constexpr (kActivation == Activation::kSoftplus) {
    return {softplus_of(x), sigmoid_of(x)};
  } else if constexpr (kActivation == Activation::kLipswish) {
    const Number gate = sigmoid_of(x);
    const Number scaled = Real(static_cast<float>(kLipswishGain)) * gate;
    const Number value = x * scaled;
    return {value, mul_add(value, Real(1.0F) - gate, scaled)};
  } else if constexpr (kActivation == Activation::kTanh) {
    const Number value = tanh_of(x);
    return {value, Real(1.0F) - value * value};
  } else {
    return {relu_of(x), step_of(x)};
  }
}

/// What follows a field's last layer.
template <class Number>
FUSDE_FORMULA Activated<Number> finish_field(bool final_tanh, Number x) {
  if (final_tanh) return activate<Activation::kTanh>(x);
  return {x, constant<Number>(1.0F)};
}

/// `carry` holds what rounding dropped from the state, so that very fine steps still add up.
template <class Number>
FUSDE_FORMULA void apply_update(const Update<float>& update, Number drift, Number noise, Number& state, Number& carry,
                                Number& probe) {
  const Number change = mul_add(Real(update.state_drift), drift, mul_add(Real(update.state_noise), noise, carry));
  const Number next = state + change;
  carry = change - (next - state);
  state = next;
  const Number kept = mul_add(Real(update.probe_state), next, Real(update.probe_probe) * probe);
  probe = mul_add(Real(update.probe_drift), drift, mul_add(Real(update.probe_noise), noise, kept));
}

/// The transpose of `apply_update`, on cotangents. Adds to the drift's and returns the noise term's.
template <class Number>
FUSDE_FORMULA Number reverse_update(const Update<float>& update, Number& drift, Number& state, Number& probe) {
  state = mul_add(Real(update.probe_state), probe, state);
  drift = mul_add(Real(update.state_drift), state, mul_add(Real(update.probe_drift), probe, drift));
  const Number noise = mul_add(Real(update.state_noise), state, Real(update.probe_noise) * probe);
  probe = Real(update.probe_probe) * probe;
  return noise;
}
