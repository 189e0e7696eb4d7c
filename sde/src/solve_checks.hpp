// What a solve refuses, before it runs and after.
#pragma once

#include "problem.hpp"

namespace fusde {

void check_solver(const Equation& equation, const Control& control, const SolveOptions& options);
/// Negative `outputs` allow any number.
void check_network(const char* name, const std::optional<Mlp>& network, const Var& start, Index inputs, Index outputs);
void check_sizes(const Problem& problem);

/// Each path is judged by itself, so none is refused for the batch that it is in.
void check_states_agree(const Problem& problem, const Trajectory& trajectory, double tolerance);
/// The points of `outputs` lie along `axis`.
void check_finite(Problem problem, const Var& outputs, int axis);

}  // namespace fusde
