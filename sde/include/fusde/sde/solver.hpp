// Every solver's formula, stated once. A solver is either a tableau, which the fused MLP kernels can follow too, or a
// template over an algebra, which is tape variables or the small vectors of a closed form. docs/extending.md walks
// through adding one.
#pragma once

#include <array>
#include <cmath>
#include <string_view>

#include <fusde/kernels/portable.hpp>
#include <fusde/kernels/schedule.hpp>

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
enum class Solver { kEuler, kMidpoint, kHeun, kEulerHeun, kReversibleHeun, kMilstein, kSrk, kLogOde, kShark };
inline constexpr std::size_t kTableauSolvers = 5;

/// One evaluation within a step, and its update. Drift coefficients are per unit of the step's length.
struct Stage {
  double fraction = 0;  ///< Of the step, at which the fields are evaluated.
  Update<double> update;
};

/// With F = f dt + g dz: X gains `state` F, and Z becomes the new X plus `probe` F.
constexpr Stage stage(double fraction, double state, double probe) {
  return {fraction,
          {.state_drift = state, .state_noise = state, .probe_state = 1, .probe_drift = probe, .probe_noise = probe}};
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

inline constexpr std::array<SolverTraits, 9> kSolvers{{
    {.name = "euler", .ito = true, .stage_count = 1, .stages = {stage(0, 1, 0)}},
    {.name = "midpoint", .stratonovich = true, .stage_count = 2, .stages = {stage(0, 0, 0.5), stage(0.5, 1, 0)}},
    {.name = "heun", .stratonovich = true, .stage_count = 2, .stages = {stage(0, 0.5, 0.5), stage(1, 0.5, 0)}},
    {.name = "euler_heun",
     .stratonovich = true,
     .stage_count = 2,
     .stages = {Stage{0,
                      {.state_drift = 1, .state_noise = 0.5, .probe_state = 1, .probe_drift = -1, .probe_noise = 0.5}},
                Stage{1, {.state_noise = 0.5, .probe_state = 1}}}},
    {.name = "reversible_heun",
     .stratonovich = true,
     .stage_count = 2,
     .stages = {Stage{0, {.state_drift = 0.5, .state_noise = 0.5, .probe_state = 2, .probe_probe = -1}},
                Stage{1, {.state_drift = 0.5, .state_noise = 0.5, .probe_probe = 1}}},
     .first_same_as_last = true},
    {.name = "milstein", .ito = true, .stratonovich = true, .widest_noise = Noise::kDiagonal},
    {.name = "srk", .ito = true, .widest_noise = Noise::kDiagonal, .needs = LevyArea::kSpaceTime},
    {.name = "log_ode", .stratonovich = true, .needs = LevyArea::kDavie},
    {.name = "shark", .widest_noise = Noise::kAdditive, .needs = LevyArea::kSpaceTime},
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

/// Follows a schedule. For a solver that is not a tableau, an evaluation is a whole step, with its length as
/// `state_drift`. The algebra has the types Scalar and Vector, and:
///
///     drift(t, x)   diffusion(t, x)   diffusion_along(t, x, direction)   apply(diffusion, driver)
///     increment(step)   space_time_area(step)   area_column(step, channel)   ones()   unit(channel)
///     add(x, weight, y)   constant(x)   channels()   noise()   calculus()   clock_rate()
template <class Algebra>
class Stepper {
 public:
  using Scalar = typename Algebra::Scalar;
  using Vector = typename Algebra::Vector;

  FUSDE_PORTABLE Stepper(const Algebra& algebra, Solver solver, const Vector& state, const Vector& probe)
      : state(state),
        probe(probe),
        a_(algebra),
        solver_(solver),
        zero_(Scalar(0) * algebra.constant(state)),
        carry_(zero_) {}

  /// Calls `output(point)` when the state is an output.
  template <class Output>
  FUSDE_PORTABLE void advance(const Evaluation<Scalar>& evaluation, const Output& output) {
    if (static_cast<std::size_t>(solver_) >= kTableauSolvers) {
      const Update<Scalar>& whole = evaluation.updates[0];
      gain(change(evaluation.time, whole.state_drift, whole.step));
      if (whole.output >= 0) output(whole.output);
      return;
    }
    const Vector f = a_.drift(evaluation.time, probe);
    const auto g = a_.diffusion(evaluation.time, probe);
    for (int k = 0; k < evaluation.update_count; ++k) {
      const Update<Scalar>& u = evaluation.updates[k];
      const Vector noise = a_.apply(g, a_.increment(u.step));
      if (u.state_drift != 0 || u.state_noise != 0) gain(a_.add(a_.add(zero_, u.state_noise, noise), u.state_drift, f));
      probe = a_.add(a_.add(a_.add(a_.add(zero_, u.probe_state, state), u.probe_probe, probe), u.probe_noise, noise),
                     u.probe_drift, f);
      if (u.output >= 0) output(u.output);
    }
  }

  Vector state;
  Vector probe;

 private:
  // A compensated sum, so that very fine steps still add up.
  FUSDE_PORTABLE void gain(const Vector& change) {
    const Vector due = change + carry_;
    const Vector next = state + due;
    carry_ = a_.constant(due) - (a_.constant(next) - a_.constant(state));
    state = next;
  }

  FUSDE_PORTABLE Scalar later(Scalar t, Scalar dt, double fraction) const {
    return t + Scalar(fraction) * dt * a_.clock_rate();
  }

  FUSDE_PORTABLE Vector change(Scalar t, Scalar dt, int step) const {
    if (solver_ == Solver::kLogOde) return log_ode(t, dt, step);
    if (a_.noise() == Noise::kGeneral) return zero_;  // refused before this; saying so prunes a closed form's code
    if (solver_ == Solver::kMilstein) return milstein(t, dt, step);
    if (a_.noise() != Noise::kAdditive) return srk(t, dt, step);
    return solver_ == Solver::kSrk ? additive_srk(t, dt, step) : shark(t, dt, step);
  }

  FUSDE_PORTABLE Vector milstein(Scalar t, Scalar dt, int step) const {
    const auto w = a_.increment(step);
    const auto g = a_.diffusion(t, state);
    Vector euler = a_.add(a_.apply(g, w), dt, a_.drift(t, state));
    if (a_.noise() == Noise::kAdditive) return euler;
    const auto iterated = w * w - (a_.calculus() == Calculus::kIto ? dt : 0);
    return a_.add(euler, 0.5, a_.apply(a_.diffusion_along(t, state, a_.apply(g, a_.ones())), iterated));
  }

  // The midpoint rule, plus the Lie brackets that the Levy area drives.
  FUSDE_PORTABLE Vector log_ode(Scalar t, Scalar dt, int step) const {
    const auto w = a_.increment(step);
    const Vector middle = a_.add(a_.add(state, dt / 2, a_.drift(t, state)), 0.5, a_.apply(a_.diffusion(t, state), w));
    const Scalar half_way = later(t, dt, 0.5);
    const auto g = a_.diffusion(half_way, middle);
    Vector total = a_.add(a_.apply(g, w), dt, a_.drift(half_way, middle));
    for (int channel = 0; a_.noise() == Noise::kGeneral && channel < a_.channels(); ++channel) {
      total = total + a_.apply(a_.diffusion_along(half_way, middle, a_.apply(g, a_.area_column(step, channel))),
                               a_.unit(channel));
    }
    return total;
  }

  // Roessler (2010), the scheme SRID2, which torchsde uses too.
  FUSDE_PORTABLE Vector srk(Scalar t, Scalar dt, int step) const {
    const Scalar root = std::sqrt(dt);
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
    const Vector f1 = a_.drift(later(t, dt, 1), euler);
    const auto g1 = a_.diffusion(later(t, dt, 0.25), a_.add(a_.add(state, dt / 4, f0), -root / 2, c0));
    const Vector f2 = a_.drift(
        later(t, dt, 0.5), a_.add(a_.add(state + a_.apply(g0, mean_w), dt / 4, f0 + f1), 0.5, a_.apply(g1, mean_w)));
    const auto g2 = a_.diffusion(later(t, dt, 1), a_.add(euler, root, c0));
    const Vector spread = a_.add(Scalar(2) * c0 - a_.apply(g1, a_.ones()), 0.5, a_.apply(g2, a_.ones()));
    const auto g3 = a_.diffusion(later(t, dt, 0.25), a_.add(a_.add(state, dt / 4, f2), root, spread));
    const Vector noise = a_.apply(g0, weights(-3, 3, 6, -6)) + a_.apply(g1, weights(4, -4, -4, 5)) +
                         a_.apply(g2, weights(2, 1, -2, -2)) + a_.apply(g3, third);
    return a_.add(noise, dt / 6, a_.add(f0 + f1, 4, f2));
  }

  // Roessler (2010), the scheme SRA1.
  FUSDE_PORTABLE Vector additive_srk(Scalar t, Scalar dt, int step) const {
    const auto w = a_.increment(step);
    const auto mean_w = a_.space_time_area(step) + Scalar(0.5) * w;
    const auto g_end = a_.diffusion(later(t, dt, 1), state);
    const Vector f0 = a_.drift(t, state);
    const Vector f1 = a_.drift(later(t, dt, 0.75), a_.add(a_.add(state, 3 * dt / 4, f0), 1.5, a_.apply(g_end, mean_w)));
    return a_.add(a_.apply(g_end, w - mean_w) + a_.apply(a_.diffusion(t, state), mean_w), dt / 3, a_.add(f0, 2, f1));
  }

  // The shifted additive-noise Runge-Kutta scheme of Foster, dos Reis and Strange (2023).
  FUSDE_PORTABLE Vector shark(Scalar t, Scalar dt, int step) const {
    const auto w = a_.increment(step);
    const auto h = a_.space_time_area(step);
    const auto g = a_.diffusion(t, state);
    const Vector shifted = state + a_.apply(g, h);
    const Vector f0 = a_.drift(t, shifted);
    const Vector f1 = a_.drift(later(t, dt, 5.0 / 6), a_.add(shifted, Scalar(5.0 / 6), a_.add(a_.apply(g, w), dt, f0)));
    const auto late = Scalar(0.5) * w - h;
    return a_.add(a_.apply(g, w - late) + a_.apply(a_.diffusion(later(t, dt, 1), state), late), dt / 5,
                  a_.add(Scalar(2) * f0, 3, f1));
  }

  const Algebra& a_;
  Solver solver_;
  Vector zero_;
  Vector carry_;
};

}  // namespace fusde
