// A latent SDE's posterior over the normals that make one point.
#pragma once

#include <functional>

#include <fusde/autodiff/tape.hpp>

namespace fusde {

struct Observation {
  Var values;  ///< [paths, channels]
  Var gains;   ///< The reciprocal of each one's noise; zero for a gap.
};

struct Steered {
  Var normals;
  Var kl;  ///< [paths, 1]
};

/// Turns standard `normals`, [paths, size], into a draw from the posterior. `guess`, [paths, 2 size], sets the mean and
/// spread of a first guess, which is then conditioned on the observation. `outcome` gives the point that some normals
/// lead to, for several copies of the batch stacked along the first axis.
///
/// Within a step, the least drift that gives Brownian motion this law at its end has the same KL along the path. At a
/// spread of 1 that is Girsanov's `|u|^2 dt / 2`.
Steered steer(const Var& guess, const Var& normals, const std::function<Var(const Var&)>& outcome,
              const Observation& observation);

}  // namespace fusde
