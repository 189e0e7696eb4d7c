#include <fusde/gan/gpu_sampler.hpp>

#include <array>
#include <utility>

#include <fusde/autodiff/ops.hpp>
#include <fusde/core/error.hpp>

#include "recorded_paths.hpp"

namespace fusde {
namespace {

// Undefined if there is nothing to take.
Var some_columns(const Var& rows, Index first, Index count) {
  return rows.defined() && count > 0 ? slice(rows, 1, first, first + count) : Var();
}

std::size_t bytes_of(const Tensor& tensor) { return tensor.count() * sizeof(float); }

}  // namespace

struct GpuSampler::Parts {
  Parts(const Model& model, Index count, const SampleOptions& options, const GpuDraw& draw)
      : paths(model, count, options, draw), noise(paths.noise_input(noise_size())) {
    replay = paths.recorder().record(1, [&](Index /*variant*/) {
      const Index initial = paths.initial_noise_size();
      auto [state, begun] = paths.begin(some_columns(noise, 0, initial));
      const Var points = paths.solve(state.value(), false, begun.condition, 0, paths.steps(), true,
                                     some_columns(noise, initial, noise_size() - initial));
      result = without_history(paths.model(), paths.plan().decode(begun, 0, points)).value();
    });
  }

  Index noise_size() const { return paths.initial_noise_size() + paths.steps() * paths.step_noise_size(); }

  RecordedPaths paths;
  Tensor noise;
  Tensor result;
  std::unique_ptr<Replay> replay;
};

GpuSampler::GpuSampler(const Model& model, Index paths, const SampleOptions& options, const GpuDraw& draw)
    : parts_(std::make_shared<Parts>(model, paths, options, draw)) {}

Index GpuSampler::noise_size() const { return parts_->noise_size(); }

void GpuSampler::sample(float* out, void* cuda_stream, GpuInputs inputs) const {
  const auto& [paths, noise, result, replay] = *parts_;
  paths.take_starts(inputs.starts, cuda_stream);
  paths.take_noise(noise, inputs.noise, cuda_stream);
  replay->enqueue(0, cuda_stream);
  paths.recorder().copy(out, result.data(), bytes_of(result), cuda_stream);
  paths.recorder().add_to_counter(paths.recorder().path_offset(), paths.draws(), cuda_stream);
}

void GpuSampler::seek(std::uint64_t path, void* cuda_stream) const {
  parts_->paths.seek(parts_->paths.recorder().path_offset(), path, cuda_stream);
}

// A row of the state holds the solver's three registers, the anchors and the previous point, which all move on; and
// then the starts, the condition and any length.
struct GpuStepper::Parts {
  struct Recorded {
    Tensor noise;
    Tensor point;
    std::unique_ptr<Replay> replay;
  };

  Parts(const Model& model, Index count, const SampleOptions& options, const GpuDraw& draw)
      : paths(model, count, options, draw),
        next_path(Buffer::copy_of<std::uint64_t>(*paths.recorder().device(), std::array<std::uint64_t, 1>{})),
        beginning{paths.noise_input(paths.initial_noise_size())},
        stepping{paths.noise_input(paths.step_noise_size())} {
    const Index channels = std::ssize(model.channels);
    beginning.replay = paths.recorder().record(1, [&](Index /*variant*/) {
      auto [state, begun] = paths.begin(beginning.noise);
      beginning.point =
          paths.plan().decode(begun, 0, paths.solve(state.value(), false, begun.condition, 0, 0, true, {})).value();
      rows = concat({state, state, filled(state.value(), state.shape(), 0), begun.anchors, begun.previous, begun.starts,
                     begun.condition, begun.lengths},
                    1)
                 .value();
    });
    // Each step reads the rows from where a beginning leaves them, and writes them back there.
    const Index registers = kPathRegisters * model.generator.networks.state();
    stepping.replay = paths.recorder().record(paths.steps(), [&](Index step) {
      Index next = 0;
      const auto columns = [&](Index count) { return some_columns(rows, std::exchange(next, next + count), count); };
      const Var solver = columns(registers);
      DevicePaths going;
      for (Var* part : {&going.anchors, &going.previous, &going.starts}) *part = columns(channels);
      going.condition = columns(model.generator.networks.conditions());
      going.lengths = columns(rows.shape()[1] - next);
      const Var readout = paths.solve(solver.value(), true, going.condition, step, step + 1, false, stepping.noise);
      stepping.point = paths.plan().decode(going, step + 1, readout).value();
      const Tensor moved = concat({solver, going.anchors, going.previous}, 1).value();
      backend_of(rows).copy({count, 1, moved.shape()[1]}, rows, {0, rows.shape()[1], 0}, moved,
                            {0, moved.shape()[1], 0});
    });
  }

  void run(const Recorded& recorded, Index variant, void* state, float* point, void* stream) const {
    recorded.replay->enqueue(variant, stream);
    paths.recorder().copy(rows_of(state), rows.data(), bytes_of(rows), stream);
    paths.recorder().copy(point, recorded.point.data(), bytes_of(recorded.point), stream);
  }

  static void* rows_of(void* state) { return static_cast<std::uint64_t*>(state) + 1; }

  RecordedPaths paths;
  Buffer next_path;
  Tensor rows;
  Recorded beginning;
  Recorded stepping;
};

GpuStepper::GpuStepper(const Model& model, Index paths, const SampleOptions& options, const GpuDraw& draw)
    : parts_(std::make_shared<Parts>(model, paths, options, draw)) {}

Index GpuStepper::steps() const { return parts_->paths.steps(); }
Index GpuStepper::row_size() const { return parts_->rows.shape()[1]; }
std::size_t GpuStepper::state_bytes() const { return sizeof(std::uint64_t) + bytes_of(parts_->rows); }
Index GpuStepper::initial_noise_size() const { return parts_->paths.initial_noise_size(); }
Index GpuStepper::step_noise_size() const { return parts_->paths.step_noise_size(); }

void GpuStepper::begin(void* state, float* point, void* cuda_stream, GpuInputs inputs) const {
  const RecordedPaths& paths = parts_->paths;
  paths.take_starts(inputs.starts, cuda_stream);
  paths.take_noise(parts_->beginning.noise, inputs.noise, cuda_stream);
  auto* next_path = parts_->next_path.as<std::uint64_t>();
  for (void* to : {state, static_cast<void*>(paths.recorder().path_offset())})
    paths.recorder().copy(to, next_path, sizeof(std::uint64_t), cuda_stream);
  paths.recorder().add_to_counter(next_path, paths.draws(), cuda_stream);
  parts_->run(parts_->beginning, 0, state, point, cuda_stream);
}

void GpuStepper::step(Index index, void* state, float* point, void* cuda_stream, const float* noise) const {
  require(index >= 0 && index < steps(), "a path has ", steps(), " steps, and so none numbered ", index,
          "; to go past them, set GpuDraw::points");
  const Recorder& recorder = parts_->paths.recorder();
  parts_->paths.take_noise(parts_->stepping.noise, noise, cuda_stream);
  recorder.copy(recorder.path_offset(), state, sizeof(std::uint64_t), cuda_stream);
  recorder.copy(parts_->rows.data(), Parts::rows_of(state), bytes_of(parts_->rows), cuda_stream);
  parts_->run(parts_->stepping, index, state, point, cuda_stream);
}

void GpuStepper::seek(std::uint64_t path, void* cuda_stream) const {
  parts_->paths.seek(parts_->next_path.as<std::uint64_t>(), path, cuda_stream);
}

}  // namespace fusde
