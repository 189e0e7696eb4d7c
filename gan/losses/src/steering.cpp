#include "steering.hpp"

#include <fusde/autodiff/ops.hpp>

namespace fusde {

// A network alone steers badly: it must relearn the diffusion's inverse whenever that changes, and the loop that it
// closes can go unstable. So the outcome is linearised about its guess, and a Kalman update does that part.
Steered steer(const Var& guess, const Var& normals, const std::function<Var(const Var&)>& outcome,
              const Observation& observation) {
  constexpr double kGuessBound = 5;
  constexpr double kProbeLength = 0.5;
  const Index paths = normals.shape()[0];
  const Index size = normals.shape()[1];
  const Index channels = observation.values.shape()[1];
  std::vector<double> diagonal(size * size);
  for (Index i = 0; i < size; ++i) diagonal[i * size + i] = 1;
  const Var identity = normals.value().holding({size, 1, size}, std::move(diagonal));

  // Paths lie along the second axis, and a matrix is [rows, paths, columns].
  const Var centre = kGuessBound * tanh((1 / kGuessBound) * slice(guess, 1, 0, size));
  const Var spread = affine(sigmoid(slice(guess, 1, size, 2 * size)), 2, 1e-3);
  const Var probes = centre + pad(kProbeLength * identity, 0, 1, 0);
  const Var points = reshape(outcome(reshape(probes, {(size + 1) * paths, size})), {size + 1, paths, channels});
  const Var base = slice(points, 0, 0, 1);
  const Var slopes = (slice(points, 0, 1, size + 1) - base) * ((1 / kProbeLength) * observation.gains);
  const Var gaps = (observation.values - base) * observation.gains;

  // Potter's update of the covariance's square root, a channel at a time.
  Var shift = filled(normals.value(), {size, paths, 1}, 0);
  Var root = identity * spread;
  Var log_determinant = sum(log(spread), 1);
  for (Index channel = 0; channel < channels; ++channel) {
    const Var slope = slice(slopes, 2, channel, channel + 1);
    const Var seen = sum(root * slope, 0);
    const Var variance = sum(square(seen), 2) + 1;
    const Var direction = sum(root * seen, 2);
    shift = shift + direction * ((slice(gaps, 2, channel, channel + 1) - sum(slope * shift, 0)) / variance);
    root = root - direction * (seen / (variance + sqrt(variance)));
    log_determinant = combine(1, log_determinant, -0.5, reshape(log(variance), {paths, 1}));
  }
  const auto by_path = [&](const Var& column) { return transpose(reshape(column, {size, paths})); };
  const Var mean = centre + by_path(shift);
  return {mean + by_path(sum(root * normals, 2)),
          sum(affine(square(mean) + by_path(sum(square(root), 2)), 0.5, -0.5), 1) - log_determinant};
}

}  // namespace fusde
