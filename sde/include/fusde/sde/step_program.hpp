// A solver's step as data. The fused kernels, the tape and PyTorch each interpret the same one.
#pragma once

#include <array>
#include <vector>

#include <fusde/kernels/graph.hpp>
#include <fusde/sde/solver.hpp>
#include <fusde/sde/time_grid.hpp>

namespace fusde {

/// `factor * length^power`, of the step's length.
struct StepWeight {
  StepWeight(double factor = 0, double power = 0) : factor(factor), power(power) {}

  double at(double length) const;

  friend StepWeight operator*(StepWeight a, StepWeight b) { return {a.factor * b.factor, a.power + b.power}; }
  friend StepWeight operator/(StepWeight a, StepWeight b) { return {a.factor / b.factor, a.power - b.power}; }
  friend StepWeight operator-(StepWeight a) { return {-a.factor, a.power}; }
  friend StepWeight sqrt(StepWeight a) { return {std::sqrt(a.factor), a.power / 2}; }
  bool operator==(const StepWeight&) const = default;

  double factor;
  double power;
};

/// Operands a, b and c are earlier ops, and kAbsent stands for zero.
struct StepOp {
  enum class Kind {
    kCarried,  ///< Slot `index`.
    // Of the control. `index` is a channel.
    kIncrement,
    kSpaceTimeArea,
    kAreaColumn,
    kOnes,
    kUnit,
    kEvaluate,  ///< The fields at a, and at the time of stage `index`.
    kDrift,     ///< Of evaluation a.
    kApply,     ///< The diffusion of evaluation a, times b.
    kAdd,       ///< a + weight b
    kShift,     ///< a + weight
    kMultiply,
    kConstant,  ///< a, with no derivative.
    kLost,      ///< What rounding drops from a + b.
    kAlong,     ///< The derivative of a, as the state of evaluation b moves along c.
    kAgainst,   ///< The gradient of c . a in that state.
    kGather,    ///< The same, which also adds to the gradients of whatever else a depends on.
  };

  Kind kind;
  int a = kAbsent;
  int b = kAbsent;
  int c = kAbsent;
  int index = 0;
  StepWeight weight;
  // Of an evaluation: what later ops ask of it.
  bool wants_drift = false;
  bool wants_diffusion = false;
  bool differentiated = false;

  bool operator==(const StepOp&) const = default;
};

struct StepKind {
  Solver solver;
  Noise noise;
  Calculus calculus;
  Index channels;           ///< 0 for an ordinary differential equation.
  bool compensated = true;  ///< It also keeps what rounding drops, and the travel.
  /// A step of the adjoint equation, from the later time to the earlier. Its length and increment are the forward ones.
  bool adjoint = false;
  /// Keeps the stages just inside the step, for fields that jump at its ends.
  bool inset = false;

  auto operator<=>(const StepKind&) const = default;  // NOLINT(modernize-use-nullptr): a false alarm.
};

struct StepProgram {
  /// An adjoint step has the state, and in the second slot its adjoint.
  enum Slot { kState, kLost, kProbe, kTravel, kEvaluation, kSlots };
  static constexpr Slot kAdjoint = kLost;

  /// Made once, and never freed. Throws if the solver cannot take an adjoint step.
  static const StepProgram& of(StepKind kind);

  /// The time of a stage. A solve and its fields' tracer must agree on it to the bit.
  double time(int stage, double from, double to) const { return std::lerp(from, to, fractions[stage]); }
  /// Of all these steps, sorted and without repeats.
  std::vector<double> stage_times(const std::vector<double>& steps) const;
  /// If so, a solve begins by evaluating the fields at the probe, at stage 0.
  bool carries_evaluation() const { return next[kEvaluation] != kAbsent; }

  StepKind kind;
  std::vector<StepOp> ops;
  std::vector<double> fractions;  ///< Of the step, for each stage.
  std::vector<double> powers;     ///< Those of the step's length that its weights have, other than 0.
  std::array<int, kSlots> next;   ///< kAbsent for a slot that is not used.
};

}  // namespace fusde
