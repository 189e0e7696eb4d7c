#include <fusde/gan/sampler.hpp>

#include <algorithm>
#include <cmath>
#include <functional>
#include <numeric>
#include <utility>

#include <fusde/core/error.hpp>

#include "streams.hpp"

namespace fusde {
namespace {

constexpr Index kRows = HostSolver::kMaxRows;

HostSolver solver_for(const Networks& networks) {
  const auto fused = [](const Mlp& mlp) { return FusedNetwork{mlp.layout(), mlp.parameters().value()}; };
  return {fused(networks.initial), fused(networks.fields.drift), fused(networks.fields.diffusion),
          fused(networks.readout)};
}

void draw_path(std::span<const NoiseTerm> steps, std::uint64_t path, bool antithetic, Index channels, float* out) {
  HostSolver::draw(steps, antithetic ? path / 2 : path, 1, channels, out);
  if (antithetic && path % 2 == 1) std::transform(out, out + std::ssize(steps) * channels, out, std::negate());
}

}  // namespace

Sampler::Sampler(const Model& model, Index points)
    : channels_(model.channels),
      label_bounds_(model.label_shares),
      state_(model.generator.networks.state()),
      initial_noise_(model.generator.networks.initial.layout().inputs() - std::ssize(model.labels)),
      step_noise_(model.generator.networks.control_channels()),
      solver_(solver_for(model.generator.networks)) {
  require(points >= 2 && points <= kMaxSteps, "a path has from 2 to ", kMaxSteps, " points, not ", points);
  std::partial_sum(label_bounds_.begin(), label_bounds_.end(), label_bounds_.begin());
  const Stepping& stepping = model.generator.stepping;
  const TimeGrid& trained = stepping.times;
  std::vector<double> times(points);
  for (Index i = 0; i < points; ++i) {
    times[i] = i < trained.points() ? trained[i]
                                    : trained.back() + static_cast<double>(i - trained.steps()) *
                                                           (trained.back() - trained[trained.steps() - 1]);
    if (i == 0) continue;
    spreads_.push_back(static_cast<float>(std::sqrt(times[i] - times[i - 1])));
    std::ranges::copy(narrowed(make_schedule(stepping.solver, {times[i - 1], times[i]}, {false, true}, stepping.clock)),
                      std::back_inserter(step_schedules_));
    terms_.push_back({split_seed(split_seed(terms_seed_, kBrownianNoise), i - 1), spreads_.back()});
  }
  whole_schedule_ = narrowed(make_schedule(stepping.solver, times, std::vector(points, true), stepping.clock));
  labels_.resize(kRows);
  inputs_.resize(kRows * (initial_noise_ + label_bounds_.size()));
  conditions_.resize(kRows * label_bounds_.size());
  increments_.resize(kRows * (points - 1) * step_noise_);
  registers_.resize(kRows * 3 * state_);
  anchors_.resize(channels_.size());
  starts_.resize(channels_.size());
}

void Sampler::check(const Draw& draw, Index paths, Index noise_each) const {
  const Index anchored = std::ranges::count_if(channels_, &ChannelScaling::anchored);
  require(draw.label < std::ssize(label_bounds_), "the model has no label number ", draw.label);
  require(draw.starts.empty() || std::ssize(draw.starts) == paths * anchored, "the starts must be ", anchored,
          " numbers for each path");
  require(draw.noise.empty() || std::ssize(draw.noise) == paths * noise_each, "the noise must be ", noise_each,
          " numbers for each path");
}

void Sampler::set_condition(Index row, Index label) {
  for (Index i = 0; i < std::ssize(label_bounds_); ++i)
    conditions_[row * label_bounds_.size() + i] = i == label ? 1 : 0;
}

void Sampler::set_starts(const Draw& draw, Index path, std::span<double> starts) const {
  const Index anchored = std::ranges::count_if(channels_, &ChannelScaling::anchored);
  choose_starts(channels_, draw.starts.empty() ? draw.starts : draw.starts.subspan(path * anchored, anchored), starts);
}

void Sampler::begin_rows(const Draw& draw, Index first, Index rows, Index noise_each) {
  const Index conditions = std::ssize(label_bounds_);
  const NoiseTerm initial{split_seed(draw.seed, kInitialNoise), 1};
  for (Index row = 0; row < rows; ++row) {
    const std::uint64_t path = draw.first_path + first + row;
    float* input = &inputs_[row * (initial_noise_ + conditions)];
    if (draw.noise.empty()) {
      draw_path({&initial, 1}, path, draw.antithetic, initial_noise_, input);
    } else {
      std::copy_n(&draw.noise[(first + row) * noise_each], initial_noise_, input);
    }
    labels_[row] = draw.label >= 0 || conditions == 0
                       ? draw.label
                       : draw_label(label_bounds_, draw.seed, draw.antithetic ? path / 2 : path);
    set_condition(row, labels_[row]);
    std::copy_n(conditions_.begin() + row * conditions, conditions, input + initial_noise_);
  }
  solver_.start(rows, inputs_.data(), registers_.data());
}

void Sampler::to_data(std::span<float> values, std::span<const float> anchors, std::span<const double> starts) const {
  for (std::size_t channel = 0; channel < channels_.size(); ++channel) {
    const float anchor = channels_[channel].anchored ? anchors[channel] : 0;
    for (std::size_t i = channel; i < values.size(); i += channels_.size())
      values[i] = channels_[channel].to_sample(values[i] - anchor, starts[channel]);
  }
}

void Sampler::sample(const Draw& draw, std::span<float> out) {
  const Index steps = points() - 1;
  const Index size = points() * channels();
  const Index paths = std::ssize(out) / size;
  require(paths * size == std::ssize(out), "the buffer must hold whole paths of ", size, " numbers");
  check(draw, paths, noise_size());
  if (std::exchange(terms_seed_, draw.seed) != draw.seed) {
    const Seed brownian = split_seed(draw.seed, kBrownianNoise);
    for (Index step = 0; step < steps; ++step) terms_[step].seed = split_seed(brownian, step);
  }
  for (Index first = 0; first < paths; first += kRows) {
    const Index rows = std::min(kRows, paths - first);
    begin_rows(draw, first, rows, noise_size());
    for (Index row = 0; row < rows; ++row) {
      float* increments = &increments_[row * steps * step_noise_];
      if (draw.noise.empty())
        draw_path(terms_, draw.first_path + first + row, draw.antithetic, step_noise_, increments);
      for (Index i = 0; !draw.noise.empty() && i < steps * step_noise_; ++i) {
        increments[i] = spreads_[i / step_noise_] * draw.noise[(first + row) * noise_size() + initial_noise_ + i];
      }
    }
    solver_.run({rows, whole_schedule_, steps, points(), true, conditions_.data(), increments_.data(),
                 registers_.data(), &out[first * size]});
    for (Index path = first; path < first + rows; ++path) {
      std::copy_n(&out[path * size], channels(), anchors_.begin());
      set_starts(draw, path, starts_);
      to_data(out.subspan(path * size, size), anchors_, starts_);
    }
  }
}

PathState Sampler::make_state() const {
  return {.point = -1, .registers = std::vector<float>(3 * state_), .anchors = anchors_, .starts = starts_};
}

void Sampler::begin(const Draw& draw, PathState& state, std::span<float> point) {
  check(draw, 1, initial_noise_);
  require(std::ssize(point) == channels() && fits(state), "the point or the state does not belong to this sampler");
  set_starts(draw, 0, state.starts);
  begin_rows(draw, 0, 1, initial_noise_);
  solver_.run({1, {}, 0, 1, true, conditions_.data(), nullptr, registers_.data(), point.data()});
  state.seed = draw.seed;
  state.path = draw.first_path;
  state.antithetic = draw.antithetic;
  state.label = labels_[0];
  state.point = 0;
  std::copy_n(registers_.begin(), 3 * state_, state.registers.begin());
  std::ranges::copy(point, state.anchors.begin());
  to_data(point, state.anchors, state.starts);
}

void Sampler::step(PathState& state, std::span<float> point, std::span<const float> noise) {
  require(std::ssize(point) == channels() && fits(state) && state.point >= 0,
          "the point or the state does not belong to this sampler, or has not begun");
  require(state.point + 1 < points(), "the path has all its ", points(),
          " points; to go past them, make the Sampler with more");
  require(noise.empty() || std::ssize(noise) == step_noise_, "a step takes ", step_noise_, " normal numbers");
  const NoiseTerm term{split_seed(split_seed(state.seed, kBrownianNoise), state.point), spreads_[state.point]};
  if (noise.empty()) draw_path({&term, 1}, state.path, state.antithetic, step_noise_, increments_.data());
  std::ranges::transform(noise, increments_.begin(), [&](float normal) { return term.scale * normal; });
  set_condition(0, state.label);
  const std::size_t stages = step_schedules_.size() / spreads_.size();
  solver_.run({1, std::span(step_schedules_).subspan(state.point++ * stages, stages), 1, 1, false, conditions_.data(),
               increments_.data(), state.registers.data(), point.data()});
  to_data(point, state.anchors, state.starts);
}

bool Sampler::fits(const PathState& state) const {
  return std::ssize(state.registers) == 3 * state_ && state.anchors.size() == channels_.size() &&
         state.starts.size() == channels_.size();
}

}  // namespace fusde
