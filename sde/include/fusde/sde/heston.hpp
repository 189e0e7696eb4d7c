#pragma once

#include <fusde/sde/closed_form.hpp>

namespace fusde {

/// Heston's model, for `closed_form`. The state is the log price and its variance, and the parameters are kappa, theta,
/// xi and rho. A negative variance counts as zero.
struct Heston {
  static constexpr int kState = 2;
  static constexpr int kChannels = 2;
  static constexpr int kParameters = 4;
  static constexpr Noise kNoise = Noise::kGeneral;
  static constexpr Calculus kCalculus = Calculus::kIto;

  template <class T>
  static constexpr std::array<T, 2> drift(const T& /*t*/, const std::array<T, 2>& x, const std::array<T, 4>& p) {
    const T variance = closed::relu(x[1]);
    return {-0.5F * variance, p[0] * (p[1] - variance)};
  }

  template <class T>
  static constexpr std::array<T, 4> diffusion(const T& /*t*/, const std::array<T, 2>& x, const std::array<T, 4>& p) {
    const T volatility = closed::sqrt(closed::relu(x[1]));
    return {volatility, 0.0F, p[2] * p[3] * volatility, p[2] * closed::sqrt(1.0F - p[3] * p[3]) * volatility};
  }
};

}  // namespace fusde
