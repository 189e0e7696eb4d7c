// A generator's solve as a scan, for samplers that prepare it once and run it in parts.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include <fusde/kernels/scan.hpp>
#include <fusde/sde/equation.hpp>
#include <fusde/sde/time_grid.hpp>

namespace fusde {

/// A path's registers are its state, its probe and what rounding dropped from the state. A solve in several parts has
/// the bits of one whole.
inline constexpr Index kPathRegisters = 3;

struct NeuralSolve {
  NeuralFields fields;
  Mlp readout;
  Solver solver;
  Clock clock;

  /// `count` steps from the first of `times`, which has at least two. `start` is [paths, state], or with `in_place` the
  /// registers, which it updates. Undefined increments are drawn from `noise`. Gives [paths, points, readout size].
  Tensor run(const Tensor& start, bool in_place, const Tensor& condition, const Tensor& increments, NoisePlan noise,
             const TimeGrid& times, Index count, bool outputs_start) const;
};

/// The same on the calling thread, with the bits that the CPU device gives. After construction it allocates nothing and
/// takes no lock. Arrays are row-major, with a row for each path.
class HostSolver {
 public:
  static constexpr Index kMaxRows = 32;

  /// The parameters are copied, from any device.
  HostSolver(const Mlp& initial, const NeuralSolve& solve, const TimeGrid& times, bool outputs_start);

  /// Sets the registers from the initial network's inputs, and reads out the start.
  void start(Index rows, const float* inputs, const float* condition, float* registers, float* outputs);
  /// All the steps.
  void run(Index rows, const float* condition, const float* increments, float* registers, float* outputs);
  /// One step of one path.
  void step(Index index, const float* condition, const float* increments, float* registers, float* output);

 private:
  void run(Index rows, std::span<const int> iterations, Index first_step, Index steps, Index points,
           const float* condition, const float* increments, float* registers, float* outputs);

  HostScan beginning_;
  HostScan stepping_;
  Index steps_;
  Index points_;
  std::vector<float> clock_;
  std::vector<int> all_steps_;
  std::vector<int> one_step_;
};

}  // namespace fusde
