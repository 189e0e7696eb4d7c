// A solve of MLP fields, as both fusde.solve and fusde.torch ask for it.
#pragma once

#include <fusde/sde/solve.hpp>

#include "bindings.hpp"
#include "motion.hpp"

namespace fusde::python {

struct SolveMethod {
  SolveMethod(std::string_view solver, std::string_view noise, std::string_view calculus, std::string_view gradients);

  Solver solver;
  Noise noise;
  Calculus calculus;
  GradientMode gradients;
};

struct SolveRequest {
  Mlp drift;
  Mlp diffusion;
  std::optional<Mlp> prior_drift;
  Var start;
  Var condition;
  std::vector<double> times;
  std::optional<double> step;
  bool last_only;
  /// The first of these that is given drives the solve.
  Var path;
  Var increments;
  SharedMotion* motion;
  Seed seed;
  std::uint64_t first_path;
};

/// The values, and with a prior drift their KL terms too.
Vars run_solve(const SolveMethod& method, const SolveRequest& request, Route& route);

}  // namespace fusde::python
