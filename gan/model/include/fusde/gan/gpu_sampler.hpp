#pragma once

#include <memory>
#include <optional>

#include <fusde/gan/model.hpp>

namespace fusde {

/// What a GPU's sampler must know beforehand. The rest is as in Draw.
struct GpuDraw {
  /// With more points than the model was trained on, it goes on in steps of the last length. Nothing vouches for those.
  std::optional<Index> points;
  /// The number of paths, and each that `seek` is given, must then be even.
  bool antithetic = false;
  bool takes_starts = false;
  bool takes_noise = false;
};

/// The caller's device memory, for what the GpuDraw says that it takes.
struct GpuInputs {
  const float* starts = nullptr;  ///< [paths, channels], of which the anchored channels count.
  const float* noise = nullptr;   ///< Standard normals, with a row for each path that is laid out as for a Sampler.
};

/// Fills the caller's device memory with a model's paths, on the caller's stream. After construction it only queues
/// work: it allocates nothing and never waits, so a CUDA graph can capture it. The index of the next path lives on the
/// device, so each run of that graph gives new paths. Calls share working memory and must not overlap on the GPU.
class GpuSampler {
 public:
  /// The model must be on a GPU. Each call makes `paths` paths, as Model::sample_on_device does with these options.
  GpuSampler(const Model& model, Index paths, const SampleOptions& options = {}, const GpuDraw& draw = {});

  Index noise_size() const;

  /// Writes the next paths to `out`, [paths, points, channels], starting from path 0.
  void sample(float* out, void* cuda_stream, GpuInputs inputs = {}) const;
  void seek(std::uint64_t path, void* cuda_stream) const;

 private:
  struct Parts;
  std::shared_ptr<const Parts> parts_;
};

/// The same paths with the same bits, a step at a time, under the same rules.
///
/// The state is the caller's device memory: a std::uint64_t, and then a row of `row_size()` floats for each path. Copy
/// it to save it. Row i's noise is that of the path whose index is the std::uint64_t plus i (with antithetic pairs,
/// plus i / 2), so changing that number, or copying one row over the others, branches into different futures.
class GpuStepper {
 public:
  GpuStepper(const Model& model, Index paths, const SampleOptions& options = {}, const GpuDraw& draw = {});

  Index steps() const;
  Index row_size() const;
  std::size_t state_bytes() const;
  Index initial_noise_size() const;
  Index step_noise_size() const;

  /// Starts the next paths and writes their starts to `point`, [paths, channels]. For a forecast those are the
  /// history's last point. Supplied noise is the initial noise alone.
  void begin(void* state, float* point, void* cuda_stream, GpuInputs inputs = {}) const;
  /// Takes step number `index`, counted from 0, and writes the point that it reaches.
  void step(Index index, void* state, float* point, void* cuda_stream, const float* noise = nullptr) const;
  void seek(std::uint64_t path, void* cuda_stream) const;

 private:
  struct Parts;
  std::shared_ptr<const Parts> parts_;
};

}  // namespace fusde
