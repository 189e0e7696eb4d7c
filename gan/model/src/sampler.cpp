#include <fusde/gan/sampler.hpp>

#include <algorithm>
#include <cmath>
#include <functional>
#include <utility>

#include <fusde/core/error.hpp>
#include <fusde/kernels/jumps.hpp>

#include "plan.hpp"
#include "streams.hpp"

namespace fusde {
namespace {

constexpr Index kRows = HostSolver::kMaxRows;

void draw_path(std::span<const NoiseTerm> steps, std::uint64_t path, bool antithetic, Index channels, float* out) {
  draw_on_host(steps, antithetic ? path / 2 : path, 1, channels, out);
  if (antithetic && path % 2 == 1) std::transform(out, out + std::ssize(steps) * channels, out, std::negate());
}

}  // namespace

Sampler::Sampler(const Model& model, Index points)
    : description_(std::make_unique<Description>(model)),
      plan_(std::make_unique<SamplingPlan>(*description_, model.generator.stepping.times.points())),
      condition_size_(model.generator.networks.conditions()),
      jump_laws_(model.generator.jumps.defined() ? model.generator.jumps.value().values<float>()
                                                 : std::vector<float>()),
      state_(model.generator.networks.state()),
      initial_noise_(model.generator.initial_noise_size()),
      step_noise_(model.generator.step_noise_size()),
      solver_(model.generator.networks.initial, neural_solve(model), sampled_times(model, points), !forecasts()) {
  const std::vector<double> times = sampled_times(model, points).times();
  for (Index i = 1; i < std::ssize(times); ++i) {
    spreads_.push_back(static_cast<float>(std::sqrt(lengths_.emplace_back(times[i] - times[i - 1]))));
    terms_.push_back({split_seed(split_seed(terms_seed_, kBrownianNoise), i - 1), spreads_.back()});
  }
  paths_.resize(kRows, plan_->make_state());
  inputs_.resize(kRows * (initial_noise_ + condition_size_));
  conditions_.resize(kRows * condition_size_);
  increments_.resize(kRows * steps() * step_noise_);
  registers_.resize(kRows * kPathRegisters * state_);
  first_readouts_.resize(kRows * channels());
  values_.resize(points * channels());
}

Sampler::Sampler(Sampler&& other) noexcept = default;
Sampler& Sampler::operator=(Sampler&& other) noexcept = default;
Sampler::~Sampler() = default;

void Sampler::accept(const Draw& draw, Index paths, Index noise_each) {
  const Index anchored = description_->anchored_channels();
  require(draw.starts.empty() || std::ssize(draw.starts) == paths * anchored, "the starts must be ", anchored,
          " numbers for each path");
  require(draw.noise.empty() || std::ssize(draw.noise) == paths * noise_each, "the noise must be ", noise_each,
          " numbers for each path");
  plan_->accept({{&draw.label, draw.label >= 0 ? 1U : 0U},
                 draw.history,
                 draw.conditions,
                 !draw.starts.empty(),
                 draw.draws_start,
                 draw.full_length});
}

// Closes up the increments, as the numbers that decide the jumps are used.
void Sampler::add_jumps(Index rows, Index first_step, Index steps) {
  const Index jumps = std::ssize(jump_laws_) / kJumpParameters;
  const Index channels = step_noise_ - 2 * jumps;
  for (Index i = 0; jumps > 0 && i < rows * steps; ++i) {
    add_step_jumps(jump_laws_.data(), jumps, channels, lengths_[first_step + i % steps], &increments_[i * step_noise_],
                   &increments_[i * channels], nullptr);
  }
}

void Sampler::begin_rows(const Draw& draw, Index first, Index rows, Index noise_each) {
  const Index conditions = condition_size_;
  const NoiseTerm initial{split_seed(draw.seed, kInitialNoise), 1};
  for (Index row = 0; row < rows; ++row) {
    const std::uint64_t path = draw.first_path + first + row;
    float* input = &inputs_[row * (initial_noise_ + conditions)];
    if (draw.noise.empty()) {
      draw_path({&initial, 1}, path, draw.antithetic, initial_noise_, input);
    } else {
      std::copy_n(&draw.noise[(first + row) * noise_each], initial_noise_, input);
    }
    const Index starts = draw.starts.empty() ? 0 : description_->anchored_channels();
    plan_->begin(draw.seed, draw.antithetic ? path / 2 : path, draw.starts.subspan((first + row) * starts, starts),
                 paths_[row]);
    plan_->write_condition(paths_[row], conditions_.data() + row * conditions);
    std::copy_n(conditions_.begin() + row * conditions, conditions, input + initial_noise_);
  }
  solver_.start(rows, inputs_.data(), conditions_.data(), registers_.data(), first_readouts_.data());
}

// An empty `out` drops the values.
void Sampler::decode(PathState& state, Index first, std::span<const float> readouts, std::span<float> out) {
  plan_->decode(state, first, readouts, values_);
  std::copy_n(values_.begin(), out.size(), out.begin());
}

void Sampler::sample(const Draw& draw, std::span<float> out) {
  const Index steps = this->steps();
  const Index size = points() * channels();
  const Index paths = std::ssize(out) / size;
  require(paths * size == std::ssize(out), "the buffer must hold whole paths of ", size, " numbers");
  accept(draw, paths, noise_size());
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
    add_jumps(rows, 0, steps);
    solver_.run(rows, conditions_.data(), increments_.data(), registers_.data(), &out[first * size]);
    for (Index row = 0; row < rows; ++row) {
      const std::span<float> path = out.subspan((first + row) * size, size);
      if (forecasts()) decode(paths_[row], 0, std::span(first_readouts_).subspan(row * channels(), channels()), {});
      decode(paths_[row], forecasts() ? 1 : 0, path, path);
    }
  }
}

PathState Sampler::make_state() const {
  PathState state = plan_->make_state();
  state.registers.resize(kPathRegisters * state_);
  return state;
}

void Sampler::begin(const Draw& draw, PathState& state, std::span<float> point) {
  accept(draw, 1, initial_noise_);
  require(std::ssize(point) == channels() && fits(state), "the point or the state does not belong to this sampler");
  begin_rows(draw, 0, 1, initial_noise_);
  state.label = paths_[0].label;
  state.length = paths_[0].length;
  state.starts = paths_[0].starts;
  state.conditions = paths_[0].conditions;
  state.seed = draw.seed;
  state.path = draw.first_path;
  state.antithetic = draw.antithetic;
  state.point = 0;
  std::copy_n(registers_.begin(), kPathRegisters * state_, state.registers.begin());
  decode(state, 0, std::span(first_readouts_).first(channels()), point);
}

void Sampler::step(PathState& state, std::span<float> point, std::span<const float> noise) {
  require(std::ssize(point) == channels() && fits(state) && state.point >= 0,
          "the point or the state does not belong to this sampler, or has not begun");
  require(state.point < steps(), "the path has all its ", points(),
          " points; to go past them, make the Sampler with more");
  require(noise.empty() || std::ssize(noise) == step_noise_, "a step takes ", step_noise_, " normal numbers");
  const NoiseTerm term{split_seed(split_seed(state.seed, kBrownianNoise), state.point), spreads_[state.point]};
  if (noise.empty()) draw_path({&term, 1}, state.path, state.antithetic, step_noise_, increments_.data());
  std::ranges::transform(noise, increments_.begin(), [&](float normal) { return term.scale * normal; });
  add_jumps(1, state.point, 1);
  plan_->write_condition(state, conditions_.data());
  solver_.step(state.point++, conditions_.data(), increments_.data(), state.registers.data(), point.data());
  decode(state, state.point, point, point);
}

bool Sampler::fits(const PathState& state) const {
  return std::ssize(state.registers) == kPathRegisters * state_ && std::ssize(state.anchors) == channels() &&
         std::ssize(state.starts) == channels() && std::ssize(state.previous) == channels() &&
         state.conditions.size() == paths_[0].conditions.size() &&
         state.label < std::max<Index>(1, std::ssize(description_->labels));
}

}  // namespace fusde
