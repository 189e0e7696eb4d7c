// What a tracer hands to a solve: a drift and a diffusion as programs, at every time at which they will be evaluated.
#pragma once

#include <memory>
#include <vector>

#include <fusde/autodiff/trace.hpp>
#include <fusde/sde/control.hpp>
#include <fusde/sde/equation.hpp>
#include <fusde/sde/step_program.hpp>

namespace fusde {

inline constexpr Index kMostBranches = 128;

struct TracedFields {
  /// A program's arguments. Its outputs are the drift and then the diffusion, a row-major [state, channels] matrix or,
  /// for diagonal noise, a vector. If it takes the driver, the second output is the diffusion's product with that.
  enum Argument { kState, kTime, kDriver };

  struct Input {
    Var value;
    /// Empty, unless the value is a table: [rows, size] or [rows, batch, size]. Then it has a row for each of `times`.
    Ids rows;
  };

  /// The fields at some of the times. A port that holds weights cannot be a table.
  struct Branch {
    std::shared_ptr<const Program> program;
    std::vector<Input> inputs;
  };

  std::vector<Branch> branches;
  /// As StepProgram::stage_times gives them. Empty if there is one branch, and it has no tables.
  std::vector<double> times;
  Ids branch_at;
  bool inset = false;  ///< As in StepKind.

  /// All the branches' inputs, in order.
  Vars inputs() const;
};

/// One adjoint equation of a solve, which need not take the solve's steps.
struct AdjointProblem {
  Solver solver;
  TimeGrid steps;
  TimeGrid times;  ///< Some of the steps' ends, and among them the first and the last.
  Var states;      ///< [times, batch, state], from which it starts afresh at each of the times.
  Var cotangents;  ///< Of those.
};

/// The gradient in the start, and then in each tracked input of `equation.traced`, by the fused kernel.
Vars solve_adjoint(const Equation& equation, const AdjointProblem& adjoint, const Control& control);

/// Whether a solve fuses these fields, given float32: there is a limit to their size.
bool can_fuse(const NeuralFields& fields);

}  // namespace fusde
