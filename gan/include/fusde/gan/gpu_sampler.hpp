#pragma once

#include <memory>

#include <fusde/gan/model.hpp>
#include <fusde/kernels/backend.hpp>

namespace fusde {

/// Fills the caller's device memory with a model's paths, on the caller's stream. After construction it only launches
/// kernels: it allocates nothing and never waits, so a CUDA graph can capture it. The index of the next path lives on
/// the device, so each run of that graph gives new paths. Calls share working memory and must not overlap on the GPU.
class GpuSampler {
 public:
  /// The model must be on a GPU. Each call makes `paths` paths, as Model::sample_on_device does with these options.
  GpuSampler(const Model& model, Index paths, const SampleOptions& options = {});

  /// Writes the next paths to `out`, [paths, points, channels], starting from path 0.
  void sample(float* out, void* cuda_stream) const { replay_->enqueue(out, cuda_stream); }
  void seek(std::uint64_t path, void* cuda_stream) const { replay_->seek(path, cuda_stream); }

 private:
  std::unique_ptr<Replay> replay_;
};

}  // namespace fusde
