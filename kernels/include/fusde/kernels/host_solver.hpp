#pragma once

#include <memory>
#include <span>

#include <fusde/kernels/fused_solve.hpp>

namespace fusde {

/// The CPU's forward kernel, prepared once for one generator. After construction it allocates nothing and takes no
/// lock, and it gives the bits that the CPU device gives. One thread may use it at a time.
class HostSolver {
 public:
  static constexpr Index kMaxRows = 32;

  /// Row-major, with a row for each path.
  struct Job {
    Index rows;
    std::span<const Evaluation<float>> schedule;
    Index steps;
    Index points;
    bool outputs_start;
    const float* condition;
    const float* increments;
    float* registers;  ///< Read and written: [rows, 3, state], the state, what rounding dropped from it, and the probe.
    float* outputs;
  };

  /// The parameters are copied, from any device.
  HostSolver(const FusedNetwork& initial, const FusedNetwork& drift, const FusedNetwork& diffusion,
             const FusedNetwork& readout);
  HostSolver(HostSolver&& other) noexcept;
  HostSolver& operator=(HostSolver&& other) noexcept;
  ~HostSolver();

  /// Sets the registers from the initial network's inputs.
  void start(Index rows, const float* inputs, float* registers);
  void run(const Job& job);

  /// Fills `out`, [paths, steps, channels], for a plan with one term a step.
  static void draw(std::span<const NoiseTerm> steps, std::uint64_t first_path, Index paths, Index channels, float* out);

 private:
  struct Parts;
  std::unique_ptr<Parts> parts_;
};

}  // namespace fusde
