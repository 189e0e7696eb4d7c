#pragma once

#include <fusde/sde/solve.hpp>

namespace fusde {

struct KlSolution {
  Var values;  ///< [batch, points, state]
  Var kl;      ///< [batch, points - 1]: what each path adds between one output time and the next.
  Route route;
};

/// Solves `posterior`, and with the same solver integrates `|u|^2 / 2`, where `diffusion u = drift - prior_drift` in
/// least squares. Its mean is the KL divergence from the equation with the prior drift (Li, Wong, Chen and Duvenaud,
/// 2020), which torchsde calls `logqp`. The diffusion must have full rank. Correlated noise counts as part of it.
KlSolution solve_with_kl(const Equation& posterior, const Field& prior_drift, const Var& start, const TimeGrid& times,
                         const Control& control, SolveOptions options = {});

}  // namespace fusde
