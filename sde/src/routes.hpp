#pragma once

#include <vector>

#include <fusde/sde/solve.hpp>

namespace fusde {

/// A solve whose sizes have been checked.
struct Problem {
  NeuralFields fields;
  Var start;
  Var condition;
  Var increments;  ///< Undefined to draw them from `noise`.
  NoisePlan noise;
  std::uint64_t first_path;
  std::vector<Evaluation<double>> schedule;
  bool outputs_start;
  Index points;
};

struct Trajectory {
  Var outputs;  ///< [batch, points, size]
  Tensor ends;  ///< [2, batch, state], the last state and the last probe, if asked for.
};

Trajectory solve_unfused(const Problem& problem, bool with_ends);

/// A readout is for solves that nothing will differentiate.
Trajectory solve_fused(Problem problem, const Mlp* readout, bool with_ends);

}  // namespace fusde
