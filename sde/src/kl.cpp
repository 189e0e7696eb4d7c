#include <fusde/sde/kl.hpp>

#include <utility>

#include <fusde/autodiff/ops.hpp>
#include <fusde/core/error.hpp>

namespace fusde {
namespace {

// Gauss-Jordan on [batch, n, n] and [batch, n, 1]. Positive definite matrices need no pivoting.
Var solve_positive(const Var& matrices, const Var& sides) {
  const Index size = matrices.shape()[1];
  Var rows = concat({matrices, sides}, 2);
  for (Index k = 0; k < size; ++k) {
    const Var row = slice(rows, 1, k, k + 1);
    const Var unit = pad(filled(rows.value(), {1, 1}, 1), 0, k, size - 1 - k);
    rows = rows - (slice(rows, 2, k, k + 1) - unit) * (row / slice(row, 2, k, k + 1));
  }
  return slice(rows, 2, size, size + 1);
}

// The squared norm of `pseudo_inverse(g) gap`, as [batch, 1].
Var squared_control(const Var& g, const Var& gap) {
  const Index batch = gap.shape()[0];
  const Index state = gap.shape()[1];
  const Index channels = g.value().count() / (batch * state);
  const Var column = reshape(gap, {batch, state, 1});
  if (channels >= state) {
    const Var gram = sum(reshape(g, {batch, state, 1, channels}) * reshape(g, {batch, 1, state, channels}), 3);
    return flatten(sum(column * solve_positive(reshape(gram, {batch, state, state}), column), 1));
  }
  const Var gram = sum(reshape(g, {batch, state, channels, 1}) * reshape(g, {batch, state, 1, channels}), 1);
  const Var projected = reshape(sum(reshape(g, {batch, state, channels}) * column, 1), {batch, channels, 1});
  return flatten(sum(square(solve_positive(reshape(gram, {batch, channels, channels}), projected)), 1));
}

// Diagonal noise has a channel for each state, so the integral needs one too, which stays still.
Control with_idle_channel(const Control& control, const Var& start, const TimeGrid& times,
                          const SolveOptions& options) {
  require(!options.adaptive && !options.steps && !control.path,
          "[solve_with_kl] diagonal noise needs fixed steps, and Brownian increments");
  const Increments given =
      control.motion == nullptr
          ? control.supplied
          : control.motion->plan(options.step ? times.refined(*options.step) : times)
                .draw({control.first_path, start.shape()[0]}, start.value().device(), start.value().dtype());
  const auto widened = [](const Var& x, int axis) { return x.defined() ? pad(x, axis, 0, 1) : x; };
  return Control::from_increments(widened(given.w, 2), widened(given.h, 2), widened(widened(given.area, 2), 3));
}

}  // namespace

KlSolution solve_with_kl(const Equation& posterior, const Field& prior_drift, const Var& start, const TimeGrid& times,
                         const Control& control, SolveOptions options) {
  require(start.shape().size() == 2, "[solve_with_kl] the start must be [batch, state], not ", start.shape());
  require(options.save == Save::kEveryPoint && !options.readout && !options.time_first,
          "[solve_with_kl] it saves every point, by path, with no readout");
  const Index state = start.shape()[1];
  const bool diagonal = posterior.noise == Noise::kDiagonal;
  const Var condition = std::exchange(options.condition, {});
  // With correlation L L^T, the noise is L times independent noise.
  const Index channels = control.motion != nullptr ? control.motion->channels() : 0;
  const Var mixing = channels > 0 && !control.motion->mixing().empty()
                         ? start.value().holding({channels, channels}, control.motion->mixing())
                         : Tensor();
  const auto squared = [=](const Var& g, const Var& gap) {
    if (!mixing.defined()) return diagonal ? sum(square(gap / g), 1) : squared_control(g, gap);
    const Index batch = gap.shape()[0];
    return squared_control(
        diagonal ? reshape(g, {batch, state, 1}) * mixing : matmul(reshape(g, {batch * state, channels}), mixing), gap);
  };
  const auto drift = [=](const auto& t, const Var& both) {
    const Var x = slice(both, 1, 0, state);
    const Var f = posterior.drift(t, x, condition);
    const Var gap = f - prior_drift(t, x, condition);
    return concat({f, 0.5 * squared(posterior.diffusion(t, x, condition), gap)}, 1);
  };
  const auto diffusion = [=](const auto& t, const Var& both) {
    const Var g = flatten(posterior.diffusion(t, slice(both, 1, 0, state), condition));
    return pad(g, 1, 0, g.shape()[1] / state);
  };
  Equation joint{drift, diffusion, posterior.noise, posterior.calculus};
  if (!posterior.drift.function && !posterior.diffusion.function && !prior_drift.function) {
    joint.drift = [=](const Var& t, const Var& both) { return drift(t, both); };
    joint.diffusion = [=](const Var& t, const Var& both) { return diffusion(t, both); };
  }
  const Solution solution = solve(joint, pad(start, 1, 0, 1), times,
                                  diagonal ? with_idle_channel(control, start, times, options) : control, options);
  const Var& both = solution.values;
  return {slice(both, 2, 0, state), flatten(difference(slice(both, 2, state, state + 1), 1)), solution.route};
}

}  // namespace fusde
