// Every solver's formula, stated once, as a tableau or as a template over an algebra. One algebra computes, for closed
// forms; the other records a StepProgram, for every other route. docs/extending.md walks through adding a solver.
#pragma once

#include <array>
#include <cmath>
#include <string_view>

#include <fusde/kernels/portable.hpp>

namespace fusde {

enum class Calculus { kStratonovich, kIto };

/// What a diffusion gives for each path: a row-major [state, channels] matrix; or, for kDiagonal, one number for each
/// state, which has its own channel and depends on no other state. kScalar has one channel, and kAdditive does not
/// depend on the state.
enum class Noise { kGeneral, kDiagonal, kScalar, kAdditive };
inline constexpr std::array<std::string_view, 4> kNoiseNames{"general", "diagonal", "scalar", "additive"};

/// What a Brownian motion gives besides its increments: the space-time Levy area, and then an approximate full one.
enum class LevyArea { kNone, kSpaceTime, kDavie, kFoster };

/// Tableaux come first.
enum class Solver {
  kEuler,
  kMidpoint,
  kHeun,
  kEulerHeun,
  kReversibleHeun,
  kMilstein,
  kSrk,
  kLogOde,
  kShark,
  kMilsteinFree,
  kRk4
};
inline constexpr std::size_t kTableauSolvers = 5;

/// One evaluation of the fields f and g within a step. A tableau keeps the state X and a probe Z, at which they are
/// evaluated. With dz the control's increment over the step, a stage then sets
///
///     X <- X + state_drift f dt + state_noise g dz
///     Z <- probe_state X + probe_probe Z + probe_drift f dt + probe_noise g dz      (with the new X)
struct Stage {
  double fraction = 0;  ///< Of the step, at which the fields are evaluated.
  double state_drift = 0;
  double state_noise = 0;
  double probe_state = 0;
  double probe_probe = 0;
  double probe_drift = 0;
  double probe_noise = 0;
};

/// With F = f dt + g dz: X gains `state` F, and Z becomes the new X plus `probe` F.
constexpr Stage stage(double fraction, double state, double probe) {
  return {fraction, state, state, 1, 0, probe, probe};
}

struct SolverTraits {
  std::string_view name;
  bool ito = false;  ///< The calculus that it converges in. With additive noise the two agree.
  bool stratonovich = false;
  Noise widest_noise = Noise::kGeneral;  ///< kDiagonal takes scalar and additive noise too.
  LevyArea needs = LevyArea::kNone;
  int stage_count = 0;
  std::array<Stage, 4> stages{};
  bool first_same_as_last = false;  ///< A step's last evaluation is also the next step's first.
};

inline constexpr std::array<SolverTraits, 11> kSolvers{{
    {.name = "euler", .ito = true, .stage_count = 1, .stages = {stage(0, 1, 0)}},
    {.name = "midpoint", .stratonovich = true, .stage_count = 2, .stages = {stage(0, 0, 0.5), stage(0.5, 1, 0)}},
    {.name = "heun", .stratonovich = true, .stage_count = 2, .stages = {stage(0, 0.5, 0.5), stage(1, 0.5, 0)}},
    {.name = "euler_heun",
     .stratonovich = true,
     .stage_count = 2,
     .stages = {Stage{.state_drift = 1, .state_noise = 0.5, .probe_state = 1, .probe_drift = -1, .probe_noise = 0.5},
                Stage{.fraction = 1, .state_noise = 0.5, .probe_state = 1}}},
    {.name = "reversible_heun",
     .stratonovich = true,
     .stage_count = 2,
     .stages = {Stage{.state_drift = 0.5, .state_noise = 0.5, .probe_state = 2, .probe_probe = -1},
                Stage{.fraction = 1, .state_drift = 0.5, .state_noise = 0.5, .probe_probe = 1}},
     .first_same_as_last = true},
    {.name = "milstein", .ito = true, .stratonovich = true, .widest_noise = Noise::kDiagonal},
    {.name = "srk", .ito = true, .widest_noise = Noise::kDiagonal, .needs = LevyArea::kSpaceTime},
    {.name = "log_ode", .stratonovich = true, .needs = LevyArea::kDavie},
    {.name = "shark", .widest_noise = Noise::kAdditive, .needs = LevyArea::kSpaceTime},
    {.name = "milstein_free", .ito = true, .stratonovich = true, .widest_noise = Noise::kDiagonal},
    {.name = "rk4", .stratonovich = true},
}};

constexpr const SolverTraits& traits_of(Solver solver) { return kSolvers.at(static_cast<std::size_t>(solver)); }

template <std::size_t kCount>
constexpr std::array<std::string_view, kCount> first_solver_names() {
  std::array<std::string_view, kCount> names;
  for (std::size_t i = 0; i < kCount; ++i) names[i] = kSolvers[i].name;
  return names;
}
inline constexpr auto kSolverNames = first_solver_names<kSolvers.size()>();
inline constexpr auto kTableauSolverNames = first_solver_names<kTableauSolvers>();

/// Takes steps. The algebra has the types Scalar, Vector and Matrix, and:
///
///     drift(t, x)   diffusion(t, x)   apply(g, driver)   time(step, fraction)   length(step)
///     along(t, x, g, direction, driver)   the derivative of apply(g, driver) along a direction
///     against(t, x, g, weights)           the gradient of weights . apply(g, ones), for diagonal noise
///     increment(step)   space_time_area(step)   area_column(step, channel)   ones()   unit(channel)   zero()
///     add(x, weight, y)   lost(x, y)   constant(x)   channels()   noise()   calculus()
template <class Algebra>
class Stepper {
 public:
  using Scalar = typename Algebra::Scalar;
  using Vector = typename Algebra::Vector;
  using Matrix = typename Algebra::Matrix;

  FUSDE_PORTABLE Stepper(const Algebra& algebra, Solver solver, const SolverTraits& traits, const Vector& start)
      : state(start),
        lost(algebra.zero()),
        probe(start),
        travel(lost),
        last_drift(lost),
        a_(algebra),
        solver_(solver),
        traits_(traits) {}

  /// Before the first step.
  FUSDE_PORTABLE void begin() {
    if (traits_.first_same_as_last) evaluate(a_.time(0, 0));
  }

  FUSDE_PORTABLE void advance(int step) {
    const Vector change = traits_.stage_count > 0 ? tableau(step) : formula(a_.length(step), step);
    if (traits_.first_same_as_last) travel = travel + a_.constant(change) * a_.constant(change);
    // A compensated sum, so that very fine steps still add up.
    const Vector due = change + a_.constant(lost);
    lost = a_.lost(state, due);
    state = state + due;
  }

  Vector state;
  Vector lost;
  // These go from step to step only if the first evaluation is the same as the last.
  Vector probe;
  Vector travel;  ///< The sum of the squared changes, against which the probe's distance is judged.
  Vector last_drift;
  Matrix last_diffusion{};

 private:
  template <class Time>
  FUSDE_PORTABLE void evaluate(Time t) {
    last_drift = a_.drift(t, probe);
    last_diffusion = a_.diffusion(t, probe);
  }

  FUSDE_PORTABLE Vector tableau(int step) {
    const Scalar dt = a_.length(step);
    const auto w = a_.increment(step);
    Vector change = a_.zero();
    if (!traits_.first_same_as_last) probe = state;
    for (int index = 0; index < traits_.stage_count; ++index) {
      const Stage& s = traits_.stages[index];
      if (index > 0 || !traits_.first_same_as_last) evaluate(a_.time(step, s.fraction));
      const Vector noise = a_.apply(last_diffusion, w);
      const Vector whole = a_.add(noise, dt, last_drift);
      change = plus_terms(change, s.state_drift, s.state_noise, dt, noise, whole);
      if (index + 1 == traits_.stage_count && !traits_.first_same_as_last) break;
      const Vector kept =
          a_.add(a_.add(a_.zero(), Scalar(s.probe_state), state + change), Scalar(s.probe_probe), probe);
      probe = plus_terms(kept, s.probe_drift, s.probe_noise, dt, noise, whole);
    }
    return change;
  }

  FUSDE_PORTABLE Vector plus_terms(const Vector& x, double of_drift, double of_noise, Scalar dt, const Vector& noise,
                                   const Vector& whole) const {
    if (of_drift == of_noise) return a_.add(x, Scalar(of_drift), whole);
    return a_.add(a_.add(x, Scalar(of_noise), noise), Scalar(of_drift) * dt, last_drift);
  }

  FUSDE_PORTABLE Vector formula(Scalar dt, int step) const {
    if (solver_ == Solver::kLogOde) return log_ode(dt, step);
    if (solver_ == Solver::kRk4) return rk4(dt, step);
    if (a_.noise() == Noise::kGeneral) return a_.zero();  // refused before this; saying so prunes a closed form's code
    if (solver_ == Solver::kMilstein || solver_ == Solver::kMilsteinFree) return milstein(dt, step);
    if (a_.noise() != Noise::kAdditive) return srk(dt, step);
    return solver_ == Solver::kSrk ? additive_srk(dt, step) : shark(dt, step);
  }

  FUSDE_PORTABLE Vector milstein(Scalar dt, int step) const {
    using std::sqrt;
    const bool ito = a_.calculus() == Calculus::kIto;
    const auto t = a_.time(step, 0);
    const auto w = a_.increment(step);
    const Matrix g = a_.diffusion(t, state);
    const Vector f = a_.drift(t, state);
    Vector euler = a_.add(a_.apply(g, w), dt, f);
    if (a_.noise() == Noise::kAdditive) return euler;
    const auto iterated = w * w - Scalar(ito ? 1 : 0) * dt;
    const Vector column = a_.apply(g, a_.ones());
    if (solver_ == Solver::kMilsteinFree) {
      const Matrix moved = a_.diffusion(t, a_.add(a_.add(state, Scalar(ito ? 1 : 0) * dt, f), sqrt(dt), column));
      return a_.add(euler, 1 / (2 * sqrt(dt)), a_.apply(moved, iterated) - a_.apply(g, iterated));
    }
    return a_.add(euler, 0.5,
                  a_.noise() == Noise::kDiagonal ? a_.against(t, state, g, a_.apply(g, iterated))
                                                 : a_.along(t, state, g, column, iterated));
  }

  // The midpoint rule, plus the Lie brackets that the Levy area drives.
  FUSDE_PORTABLE Vector log_ode(Scalar dt, int step) const {
    const auto t = a_.time(step, 0);
    const auto w = a_.increment(step);
    const Vector middle = a_.add(a_.add(state, dt / 2, a_.drift(t, state)), 0.5, a_.apply(a_.diffusion(t, state), w));
    const auto half_way = a_.time(step, 0.5);
    const Matrix g = a_.diffusion(half_way, middle);
    Vector total = a_.add(a_.apply(g, w), dt, a_.drift(half_way, middle));
    for (int channel = 0; a_.noise() == Noise::kGeneral && channel < a_.channels(); ++channel)
      total = total + a_.along(half_way, middle, g, a_.apply(g, a_.area_column(step, channel)), a_.unit(channel));
    return total;
  }

  // Kutta's 3/8 rule, on the control's chord.
  FUSDE_PORTABLE Vector rk4(Scalar dt, int step) const {
    constexpr std::array<std::array<double, 4>, 4> kWeights{
        {{1.0 / 3}, {-1.0 / 3, 1}, {1, -1, 1}, {0.125, 0.375, 0.375, 0.125}}};
    const auto w = a_.increment(step);
    Vector change = a_.zero();
    std::array<Vector, 4> slopes{change, change, change, change};
    for (int i = 0; i < 4; ++i) {
      const auto t = a_.time(step, i / 3.0);
      const Vector x = state + change;
      slopes[i] = a_.add(a_.apply(a_.diffusion(t, x), w), dt, a_.drift(t, x));
      change = a_.zero();
      for (int k = 0; k <= i; ++k) change = a_.add(change, Scalar(kWeights[i][k]), slopes[k]);
    }
    return change;
  }

  // Roessler (2010), the scheme SRID2, which torchsde uses too.
  FUSDE_PORTABLE Vector srk(Scalar dt, int step) const {
    const auto t = a_.time(step, 0);
    using std::sqrt;
    const Scalar root = sqrt(dt);
    const auto w = a_.increment(step);
    const auto mean_w = a_.space_time_area(step) + Scalar(0.5) * w;
    const auto second = (1 / (2 * root)) * (w * w - dt);
    const auto third = (1 / (6 * dt)) * (w * (w * w - 3 * dt));
    const auto weights = [&](double of_w, double of_second, double of_mean, double of_third) {
      return Scalar(of_w / 3) * w + Scalar(of_second / 3) * second + Scalar(of_mean / 3) * mean_w +
             Scalar(of_third / 3) * third;
    };
    const Vector f0 = a_.drift(t, state);
    const auto g0 = a_.diffusion(t, state);
    const Vector c0 = a_.apply(g0, a_.ones());
    const Vector euler = a_.add(state, dt, f0);
    const Vector f1 = a_.drift(a_.time(step, 1), euler);
    const auto g1 = a_.diffusion(a_.time(step, 0.25), a_.add(a_.add(state, dt / 4, f0), -root / 2, c0));
    const Vector f2 = a_.drift(
        a_.time(step, 0.5), a_.add(a_.add(state + a_.apply(g0, mean_w), dt / 4, f0 + f1), 0.5, a_.apply(g1, mean_w)));
    const auto g2 = a_.diffusion(a_.time(step, 1), a_.add(euler, root, c0));
    const Vector spread = a_.add(Scalar(2) * c0 - a_.apply(g1, a_.ones()), 0.5, a_.apply(g2, a_.ones()));
    const auto g3 = a_.diffusion(a_.time(step, 0.25), a_.add(a_.add(state, dt / 4, f2), root, spread));
    const Vector noise = a_.apply(g0, weights(-3, 3, 6, -6)) + a_.apply(g1, weights(4, -4, -4, 5)) +
                         a_.apply(g2, weights(2, 1, -2, -2)) + a_.apply(g3, third);
    return a_.add(noise, dt / 6, a_.add(f0 + f1, 4, f2));
  }

  // Roessler (2010), the scheme SRA1.
  FUSDE_PORTABLE Vector additive_srk(Scalar dt, int step) const {
    const auto t = a_.time(step, 0);
    const auto w = a_.increment(step);
    const auto mean_w = a_.space_time_area(step) + Scalar(0.5) * w;
    const auto g_end = a_.diffusion(a_.time(step, 1), state);
    const Vector f0 = a_.drift(t, state);
    const Vector f1 =
        a_.drift(a_.time(step, 0.75), a_.add(a_.add(state, 3 * dt / 4, f0), 1.5, a_.apply(g_end, mean_w)));
    return a_.add(a_.apply(g_end, w - mean_w) + a_.apply(a_.diffusion(t, state), mean_w), dt / 3, a_.add(f0, 2, f1));
  }

  // The shifted additive-noise Runge-Kutta scheme of Foster, dos Reis and Strange (2023).
  FUSDE_PORTABLE Vector shark(Scalar dt, int step) const {
    const auto t = a_.time(step, 0);
    const auto w = a_.increment(step);
    const auto h = a_.space_time_area(step);
    const auto g = a_.diffusion(t, state);
    const Vector shifted = state + a_.apply(g, h);
    const Vector f0 = a_.drift(t, shifted);
    const Vector f1 =
        a_.drift(a_.time(step, 5.0 / 6), a_.add(shifted, Scalar(5.0 / 6), a_.add(a_.apply(g, w), dt, f0)));
    const auto late = Scalar(0.5) * w - h;
    return a_.add(a_.apply(g, w - late) + a_.apply(a_.diffusion(a_.time(step, 1), state), late), dt / 5,
                  a_.add(Scalar(2) * f0, 3, f1));
  }

  const Algebra& a_;
  Solver solver_;
  const SolverTraits& traits_;
};

}  // namespace fusde
