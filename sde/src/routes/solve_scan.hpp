// A solve, or its continuous adjoint, as a scan.
#pragma once

#include <memory>
#include <optional>
#include <vector>

#include <fusde/sde/traced_fields.hpp>

namespace fusde {

/// The branches' ports follow these, in order, and then come the ports of an adjoint's gradients.
enum SolvePort {
  kStartPort,
  kClockPort,  ///< For each step: the stages' times, then the powers of its length.
  kIncrementPort,
  kSpaceTimePort,
  kAreaPort,
  kReadoutPort,
  kOutputPort,  ///< For an adjoint, the outputs' cotangents.
  kEndPort,     ///< For an adjoint, the start's gradient.
  kTravelPort,
  kStatesPort,  ///< The outputs, for an adjoint.
  kSolvePorts,
};

/// The phases of the steps follow these. An adjoint's kAtPoint starts it afresh from an output.
enum SolvePhase { kBeginning, kAtPoint, kEnding, kSolvePhases };

/// All that a scan's program depends on.
struct ScanRecipe {
  struct Branch {
    std::shared_ptr<const Program> program;
    std::vector<bool> tables;

    auto operator<=>(const Branch&) const = default;  // NOLINT(modernize-use-nullptr): a false alarm.
  };

  const StepProgram* step;
  int state;
  std::vector<Branch> branches;
  /// For each phase of steps, each stage's branch. The first step takes the first.
  std::vector<Ids> choices;
  /// How many of the state, the probe and what rounding dropped are in a row of the start, and of the end.
  int start_parts = 1;
  int end_parts = 0;
  bool gives_travel = false;
  bool draws_noise = false;
  bool clock_by_path = false;
  bool time_first = false;
  std::optional<MlpLayout> readout;
  std::vector<bool> gradients;  ///< For an adjoint: the ports whose gradients it adds up.

  auto operator<=>(const ScanRecipe&) const = default;  // NOLINT(modernize-use-nullptr): a false alarm.

  /// An iteration lists the step or the point, and then for each stage the rows of its branch's tables.
  int most_tables() const;
  int columns() const { return 1 + most_tables() * static_cast<int>(step->fractions.size()); }
  int table_column(int stage, int table) const { return 1 + stage * most_tables() + table; }
};

std::shared_ptr<const Scan> solve_scan(ScanRecipe recipe);

/// Appends one step's row of the clock.
void add_clock_row(const StepProgram& step, Clock clock, double from, double to, std::vector<float>& rows);

}  // namespace fusde
