#pragma once

#include <memory>

#include <fusde/gan/gpu_sampler.hpp>
#include <fusde/kernels/recorder.hpp>

#include "plan.hpp"

namespace fusde {

/// A batch of a model's paths on a Recorder's device: the pieces of work that GpuSampler and GpuStepper record.
class RecordedPaths {
 public:
  struct Beginning {
    Var state;
    DevicePaths paths;
  };

  RecordedPaths(const Model& model, Index paths, const SampleOptions& options, const GpuDraw& draw);

  Recorder& recorder() const { return *recorder_; }
  const Model& model() const { return model_; }
  const SamplingPlan& plan() const { return plan_; }
  Index paths() const { return paths_; }
  /// How far each batch moves the index of the noise.
  Index draws() const { return draw_.antithetic ? paths_ / 2 : paths_; }
  Index steps() const { return times_.steps(); }
  Index initial_noise_size() const { return model_.generator.initial_noise_size(); }
  Index step_noise_size() const { return model_.generator.step_noise_size(); }

  /// Where a replay finds the caller's noise, `size` numbers for each path. Undefined if none is to be supplied.
  Tensor noise_input(Index size) const;
  /// Queues copies of the caller's inputs, having checked that they are the ones promised.
  void take_starts(const float* starts, void* cuda_stream) const;
  void take_noise(const Tensor& input, const float* noise, void* cuda_stream) const;

  /// Sets a counter of the noise's index.
  void seek(std::uint64_t* counter, std::uint64_t path, void* cuda_stream) const;

  /// Supplied noise is standard normal, with a row for each path; otherwise it is undefined.
  Beginning begin(const Var& supplied);
  /// Steps [first, end), in the networks' units. `start` is a state, or with `in_place` a path's registers.
  Var solve(const Tensor& start, bool in_place, const Var& condition, Index first, Index end, bool outputs_start,
            const Var& supplied);

 private:
  Var paired(const Var& drawn, double sign) const;
  Tensor zeros(Shape shape) const;

  std::unique_ptr<Recorder> recorder_;
  Model model_;
  SamplingPlan plan_;
  Index paths_;
  SampleOptions options_;
  GpuDraw draw_;
  TimeGrid times_;
  BrownianInterval motion_;
  Tensor starts_;
};

}  // namespace fusde
