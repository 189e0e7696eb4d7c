// The number types that a closed form is compiled for. Each has + - * / with itself and with float, and exp, log, sqrt,
// tanh, abs and relu.
#pragma once

#include <array>
#include <cmath>
#include <cstdint>
#include <cstring>

#include <fusde/autodiff/ops.hpp>
#include <fusde/kernels/portable.hpp>

namespace fusde::closed {

// One path, as on a GPU thread.

FUSDE_PORTABLE float exp(float x) { return std::exp(x); }
FUSDE_PORTABLE float log(float x) { return std::log(x); }
FUSDE_PORTABLE float sqrt(float x) { return std::sqrt(x); }
FUSDE_PORTABLE float tanh(float x) { return std::tanh(x); }
FUSDE_PORTABLE float abs(float x) { return std::fabs(x); }
FUSDE_PORTABLE float relu(float x) { return x < 0 ? 0 : x; }
FUSDE_PORTABLE float sign(float x) { return x < 0 ? -1.0F : x > 0 ? 1.0F : 0.0F; }
FUSDE_PORTABLE float reciprocal_or_zero(float x) { return x == 0 ? 0 : 1 / x; }
FUSDE_PORTABLE float& lane(float& x, int /*index*/) { return x; }

template <class Real>
inline constexpr int kLaneCount = sizeof(Real) / sizeof(float);

#ifndef __CUDACC__

/// Sixteen paths. The compiler maps them onto the vectors of whichever instruction set it is compiling for.
struct Lanes {
  using Floats = float __attribute__((vector_size(64), aligned(4)));

  Lanes(float value = 0) : values(value - Floats{}) {}
  explicit Lanes(const Floats& values) : values(values) {}
  Lanes(const Lanes& other) : values(other.values) {}  // not trivial, so that no calling convention depends on the ISA
  Lanes& operator=(const Lanes& other) = default;

  friend Lanes operator+(const Lanes& a, const Lanes& b) { return Lanes(a.values + b.values); }
  friend Lanes operator-(const Lanes& a, const Lanes& b) { return Lanes(a.values - b.values); }
  friend Lanes operator*(const Lanes& a, const Lanes& b) { return Lanes(a.values * b.values); }
  friend Lanes operator/(const Lanes& a, const Lanes& b) { return Lanes(a.values / b.values); }
  friend Lanes operator-(const Lanes& x) { return Lanes(-x.values); }

  Floats values;
};

inline float& lane(Lanes& x, int index) { return reinterpret_cast<float*>(&x.values)[index]; }

inline Lanes mapped(MapOp op, Lanes x) {
  map_on_host(op, {&lane(x, 0), kLaneCount<Lanes>});
  return x;
}
inline Lanes exp(const Lanes& x) { return mapped(MapOp::kExp, x); }
inline Lanes log(const Lanes& x) { return mapped(MapOp::kLog, x); }
inline Lanes sqrt(const Lanes& x) { return mapped(MapOp::kSqrt, x); }
inline Lanes tanh(const Lanes& x) { return mapped(MapOp::kTanh, x); }
inline Lanes sign(const Lanes& x) { return mapped(MapOp::kSign, x); }
inline Lanes reciprocal_or_zero(const Lanes& x) { return mapped(MapOp::kReciprocalOrZero, x); }
inline Lanes abs(const Lanes& x) {
  using Bits = std::int32_t __attribute__((vector_size(64)));
  return Lanes(reinterpret_cast<Lanes::Floats>(reinterpret_cast<Bits>(x.values) & 0x7FFFFFFF));
}
inline Lanes relu(const Lanes& x) { return 0.5F * x + 0.5F * abs(x); }

#endif

/// A number and its derivatives in `kCount` directions.
template <class T, int kCount>
struct Jet {
  FUSDE_PORTABLE constexpr Jet(float constant = 0) : value(constant) {}

  /// `result`, which changes by `factor` for each unit of this number.
  FUSDE_PORTABLE Jet chain(const T& result, const T& factor) const {
    Jet out;
    out.value = result;
    for (int i = 0; i < kCount; ++i) out.slopes[i] = factor * slopes[i];
    return out;
  }

  FUSDE_PORTABLE friend Jet operator+(Jet a, const Jet& b) {
    a.value = a.value + b.value;
    for (int i = 0; i < kCount; ++i) a.slopes[i] = a.slopes[i] + b.slopes[i];
    return a;
  }
  FUSDE_PORTABLE friend Jet operator*(const Jet& a, const Jet& b) {
    return a.chain(a.value * b.value, b.value) + b.chain(0.0F, a.value);
  }
  FUSDE_PORTABLE friend Jet operator*(float a, const Jet& b) { return b.chain(a * b.value, a); }
  FUSDE_PORTABLE friend Jet operator*(const Jet& a, float b) { return b * a; }
  FUSDE_PORTABLE friend Jet operator-(const Jet& x) { return -1.0F * x; }
  FUSDE_PORTABLE friend Jet operator-(const Jet& a, const Jet& b) { return a + -b; }
  FUSDE_PORTABLE friend Jet operator/(const Jet& a, const Jet& b) {
    const T inverse = 1.0F / b.value;
    const T ratio = a.value / b.value;
    return a.chain(ratio, inverse) + b.chain(0.0F, -ratio * inverse);
  }

  T value;
  std::array<T, kCount> slopes{};
};

template <class T, int kCount>
FUSDE_PORTABLE Jet<T, kCount> sign(const Jet<T, kCount>& x) {
  return x.chain(sign(x.value), 0.0F);
}

template <class T, int kCount>
FUSDE_PORTABLE Jet<T, kCount> reciprocal_or_zero(const Jet<T, kCount>& x) {
  const T y = reciprocal_or_zero(x.value);
  return x.chain(y, -y * y);
}

template <class T, int kCount>
FUSDE_PORTABLE Jet<T, kCount> exp(const Jet<T, kCount>& x) {
  const T y = exp(x.value);
  return x.chain(y, y);
}

template <class T, int kCount>
FUSDE_PORTABLE Jet<T, kCount> log(const Jet<T, kCount>& x) {
  return x.chain(log(x.value), 1.0F / x.value);
}

template <class T, int kCount>
FUSDE_PORTABLE Jet<T, kCount> sqrt(const Jet<T, kCount>& x) {
  const T y = sqrt(x.value);
  return x.chain(y, 0.5F * reciprocal_or_zero(y));
}

template <class T, int kCount>
FUSDE_PORTABLE Jet<T, kCount> tanh(const Jet<T, kCount>& x) {
  const T y = tanh(x.value);
  return x.chain(y, 1.0F - y * y);
}

template <class T, int kCount>
FUSDE_PORTABLE Jet<T, kCount> abs(const Jet<T, kCount>& x) {
  return x.chain(abs(x.value), sign(x.value));
}

template <class T, int kCount>
FUSDE_PORTABLE Jet<T, kCount> relu(const Jet<T, kCount>& x) {
  return x.chain(relu(x.value), relu(sign(x.value)));
}

/// One number for each path on the tape, [batch, 1], or a constant.
struct Column {
  Column(double constant = 0) : constant(constant) {}
  explicit Column(Var values) : values(std::move(values)) {}

  Var on_tape(const Var& like) const { return values.defined() ? values : filled(like.value(), {}, constant); }

  template <class Operation>
  static Column combined(const Column& a, const Column& b, const Operation& operation) {
    const Var& like = a.values.defined() ? a.values : b.values;
    if (!like.defined()) return operation(a.constant, b.constant);
    return Column(operation(a.on_tape(like), b.on_tape(like)));
  }
  friend Column operator+(const Column& a, const Column& b) { return combined(a, b, std::plus()); }
  friend Column operator-(const Column& a, const Column& b) { return combined(a, b, std::minus()); }
  friend Column operator*(const Column& a, const Column& b) { return combined(a, b, std::multiplies()); }
  friend Column operator/(const Column& a, const Column& b) { return combined(a, b, std::divides()); }
  friend Column operator-(const Column& x) { return -1.0 * x; }

  Var values;
  double constant = 0;
};

inline Column exp(const Column& x) { return x.values.defined() ? Column(exp(x.values)) : std::exp(x.constant); }
inline Column log(const Column& x) { return x.values.defined() ? Column(log(x.values)) : std::log(x.constant); }
inline Column sqrt(const Column& x) { return x.values.defined() ? Column(sqrt(x.values)) : std::sqrt(x.constant); }
inline Column tanh(const Column& x) { return x.values.defined() ? Column(tanh(x.values)) : std::tanh(x.constant); }
inline Column abs(const Column& x) { return x.values.defined() ? Column(abs(x.values)) : std::abs(x.constant); }
inline Column relu(const Column& x) { return x.values.defined() ? Column(relu(x.values)) : std::max(x.constant, 0.0); }

/// A few numbers, with arithmetic element by element.
template <class T, int kSize>
struct Small {
  template <class Operation>
  FUSDE_PORTABLE static Small each(const Operation& operation) {
    Small result;
    for (int i = 0; i < kSize; ++i) result.at[i] = operation(i);
    return result;
  }
  FUSDE_PORTABLE friend Small operator+(const Small& a, const Small& b) {
    return each([&](int i) { return a.at[i] + b.at[i]; });
  }
  FUSDE_PORTABLE friend Small operator-(const Small& a, const Small& b) {
    return each([&](int i) { return a.at[i] - b.at[i]; });
  }
  FUSDE_PORTABLE friend Small operator*(const Small& a, const Small& b) {
    return each([&](int i) { return a.at[i] * b.at[i]; });
  }
  FUSDE_PORTABLE friend Small operator-(const Small& a, float b) {
    return each([&](int i) { return a.at[i] - b; });
  }
  FUSDE_PORTABLE friend Small operator*(float a, const Small& b) {
    return each([&](int i) { return a * b.at[i]; });
  }

  std::array<T, kSize> at;
};

}  // namespace fusde::closed
