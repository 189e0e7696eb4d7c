#include "recorded_paths.hpp"

#include <algorithm>
#include <cmath>

#include <fusde/autodiff/ops.hpp>
#include <fusde/core/error.hpp>
#include <fusde/sde/jumps.hpp>

#include "streams.hpp"

namespace fusde {

RecordedPaths::RecordedPaths(const Model& model, Index paths, const SampleOptions& options, const GpuDraw& draw)
    : recorder_(backend_of(model.generator.networks.readout.parameters().value()).recorder()),
      model_(Model::from_content(model.to_content(), recorder_->device())),
      plan_(model_, options, draw.takes_starts),
      paths_(paths),
      options_(options),
      draw_(draw),
      times_(sampled_times(model_, draw.points.value_or(std::ssize(model.times)))),
      motion_(times_, step_noise_size(), split_seed(options.seed, kBrownianNoise)) {
  require(paths >= 1, "the number of paths must be at least 1, not ", paths);
  require(!draw.antithetic || paths % 2 == 0, "antithetic pairs need an even number of paths, not ", paths);
  if (draw.takes_starts) starts_ = zeros({paths, std::ssize(model.channels)});
}

Tensor RecordedPaths::noise_input(Index size) const { return draw_.takes_noise ? zeros({paths_, size}) : Tensor(); }

void RecordedPaths::take_starts(const float* starts, void* cuda_stream) const {
  require(draw_.takes_starts == (starts != nullptr),
          "starts must be given if and only if GpuDraw::takes_starts is set");
  if (starts != nullptr) recorder_->copy(starts_.data(), starts, starts_.count() * sizeof(float), cuda_stream);
}

void RecordedPaths::take_noise(const Tensor& input, const float* noise, void* cuda_stream) const {
  require(draw_.takes_noise == (noise != nullptr), "noise must be given if and only if GpuDraw::takes_noise is set");
  if (noise != nullptr) recorder_->copy(input.data(), noise, input.count() * sizeof(float), cuda_stream);
}

void RecordedPaths::seek(std::uint64_t* counter, std::uint64_t path, void* cuda_stream) const {
  require(!draw_.antithetic || path % 2 == 0, "antithetic pairs begin at an even path, not ", path);
  recorder_->set_counter(counter, draw_.antithetic ? path / 2 : path, cuda_stream);
}

RecordedPaths::Beginning RecordedPaths::begin(const Var& supplied) {
  const Tensor& like = model_.generator.networks.readout.parameters().value();
  DevicePaths paths = plan_.begin(options_.seed, {0, draws()}, like, plan_.starts_on_device(options_.start, like));
  paths.starts = broadcast(paths.starts, {draws(), std::ssize(model_.channels)});
  for (Var* drawn : {&paths.condition, &paths.starts, &paths.lengths}) *drawn = paired(*drawn, 1);
  if (starts_.defined()) paths.starts = starts_;
  const Var noise = supplied.defined() ? supplied
                                       : paired(standard_normal(split_seed(options_.seed, kInitialNoise), {0, draws()},
                                                                initial_noise_size(), recorder_->device()),
                                                -1);
  return {model_.generator.networks.initial(concat({noise, paths.condition}, 1), /*fixed_order=*/true), paths};
}

Var RecordedPaths::solve(const Tensor& start, bool in_place, const Var& condition, Index first, Index end,
                         bool outputs_start, const Var& supplied) {
  const Generator& generator = model_.generator;
  const TimeGrid times({times_.times().begin() + first, times_.times().begin() + std::max(end, first + 1) + 1});
  Var increments;
  NoisePlan noise;
  if (first < end) {
    if (supplied.defined()) {
      std::vector<double> spreads;
      for (Index i = 0; i < times.steps(); ++i) spreads.push_back(std::sqrt(times[i + 1] - times[i]));
      increments = reshape(supplied, {paths_, times.steps(), step_noise_size()}) *
                   start.holding({times.steps(), 1}, std::move(spreads));
    } else if (draw_.antithetic || generator.jumps.defined()) {
      increments = paired(motion_.increments(times, {0, draws()}, recorder_->device()), -1);
    } else {
      noise = motion_.plan(times).w;
    }
    if (generator.jumps.defined()) increments = with_jumps(increments.value(), times, generator.jumps);
  }
  return neural_solve(model_).run(start, in_place, condition.value(), increments.value(), std::move(noise), times,
                                  end - first, outputs_start);
}

// Each row, and after it the same times `sign`.
Var RecordedPaths::paired(const Var& drawn, double sign) const {
  if (!draw_.antithetic || !drawn.defined()) return drawn;
  Shape shape = drawn.shape();
  shape[0] = paths_;
  return reshape(concat({flatten(drawn), sign * flatten(drawn)}, 1), shape);
}

Tensor RecordedPaths::zeros(Shape shape) const {
  return filled(model_.generator.networks.readout.parameters().value(), std::move(shape), 0);
}

}  // namespace fusde
