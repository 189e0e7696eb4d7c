#include <fusde/gan/simulate.hpp>

#include <algorithm>
#include <cmath>
#include <numbers>
#include <utility>

#include <fusde/core/error.hpp>
#include <fusde/kernels/devices.hpp>

namespace fusde {
namespace {

// Each process has two state variables, of which the first is seen. `step` takes standard normals.
struct State {
  double seen;
  double hidden;
};

// dz = (0.02 t - 0.1 z) dt + 0.4 dW, by its exact transition.
struct Ou {
  static constexpr double kSpacing = 1;
  static constexpr double kLongestStep = 64;
  static constexpr double kBurnIn = 0;
  static State start(double uniform) { return {2 * uniform - 1, 0}; }
  static State step(State x, double t, double dt, double a, double /*b*/) {
    const double decay = std::exp(-0.1 * dt);
    const auto trend = [](double time) { return 0.2 * time - 2; };
    return {trend(t + dt) + decay * (x.seen - trend(t)) + 0.4 * std::sqrt((1 - decay * decay) / 0.2) * a, 0};
  }
};

// The log price and its variance, by Euler's method with full truncation.
struct Heston {
  static constexpr double kSpacing = 1.0 / 52;
  static constexpr double kLongestStep = kSpacing / 16;
  static constexpr double kBurnIn = 2;
  static State start(double /*uniform*/) { return {0, 0.04}; }
  static State step(State x, double t, double dt, double a, double b) {
    constexpr double kRho = -0.7;
    const double variance = std::max(x.hidden, 0.0);
    const double spread = std::sqrt(variance * dt);
    return {t < 0 ? 0 : x.seen - variance * dt / 2 + spread * a,
            x.hidden + 3 * (0.04 - variance) * dt + 0.45 * spread * (kRho * a + std::sqrt(1 - kRho * kRho) * b)};
  }
};

// Position and velocity, by a splitting that keeps the period.
struct Oscillator {
  static constexpr double kSpacing = 1;
  static constexpr double kLongestStep = 1.0 / 8;
  static constexpr double kBurnIn = 96;
  static State start(double /*uniform*/) { return {0, 0}; }
  static State step(State x, double /*t*/, double dt, double a, double /*b*/) {
    constexpr double kFrequency = 2 * std::numbers::pi / 12;
    constexpr double kFriction = 2 * 0.08 * kFrequency;
    const double middle = x.seen + x.hidden * dt / 2;
    const double velocity =
        (x.hidden * (1 - kFriction * dt / 2) - kFrequency * kFrequency * middle * dt + 0.2 * std::sqrt(dt) * a) /
        (1 + kFriction * dt / 2);
    return {middle + velocity * dt / 2, velocity};
  }
};

// dx = (x - x^3) dt + 0.5 dW, by Heun's method.
struct DoubleWell {
  static constexpr double kSpacing = 0.25;
  static constexpr double kLongestStep = kSpacing / 8;
  static constexpr double kBurnIn = 8;
  static State start(double uniform) { return {uniform < 0.5 ? -1.0 : 1.0, 0}; }
  static State step(State x, double /*t*/, double dt, double a, double /*b*/) {
    const auto force = [](double at) { return at - at * at * at; };
    const double kick = 0.5 * std::sqrt(dt) * a;
    const double guess = x.seen + force(x.seen) * dt + kick;
    return {x.seen + (force(x.seen) + force(guess)) * dt / 2 + kick, 0};
  }
};

template <class Dynamics>
Array simulate_with(Seed seed, PathRange paths, Index points) {
  const double spacing = 63 * Dynamics::kSpacing / static_cast<double>(points - 1);
  const auto substeps = static_cast<Index>(std::ceil(spacing / Dynamics::kLongestStep - 1e-9));
  const auto burn_in = static_cast<Index>(std::ceil(Dynamics::kBurnIn / Dynamics::kLongestStep));
  const double dt = spacing / static_cast<double>(substeps);
  std::vector<float> values;
  values.reserve(Shape{paths.count, points}.count());
  for (std::uint64_t path = paths.first; path != paths.first + paths.count; ++path) {
    const std::vector<float> normals =
        standard_normal(split_seed(seed, 0), {path, 1}, 2 * (burn_in + substeps * (points - 1)), cpu_device())
            .values<float>();
    const float* next = normals.data();
    State state = Dynamics::start(uniform_draw(split_seed(seed, 1), path));
    for (Index i = 0; i < burn_in; ++i, next += 2)
      state = Dynamics::step(state, -1, Dynamics::kLongestStep, next[0], next[1]);
    for (Index i = 0;; ++i, next += 2) {
      if (i % substeps == 0) values.push_back(static_cast<float>(state.seen));
      if (i == substeps * (points - 1)) break;
      state = Dynamics::step(state, static_cast<double>(i) * dt, dt, next[0], next[1]);
    }
  }
  return {{paths.count, points, 1}, std::move(values)};
}

}  // namespace

Array simulate(Process process, Seed seed, PathRange paths, Index points) {
  require(points >= 2 && points <= kMaxSteps, "a path has from 2 to ", kMaxSteps, " points, not ", points);
  switch (process) {
    case Process::kOu: return simulate_with<Ou>(seed, paths, points);
    case Process::kHeston: return simulate_with<Heston>(seed, paths, points);
    case Process::kOscillator: return simulate_with<Oscillator>(seed, paths, points);
    case Process::kDoubleWell: break;
  }
  return simulate_with<DoubleWell>(seed, paths, points);
}

}  // namespace fusde
