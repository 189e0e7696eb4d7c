#pragma once

#include <optional>
#include <string_view>

#include <fusde/core/device.hpp>

namespace fusde {

/// The CPU, with a thread for each core that the process may use. Callers share one instance.
DevicePtr cpu_device();
/// A separate CPU device with its own threads and memory pool.
DevicePtr cpu_device(int threads);

/// When a GPU compiles a kernel for one program, with NVRTC. It gives the interpreter's bits, several times faster.
enum class Specialise {
  kWhenUsedOften,  ///< On another thread, while the interpreter runs. Without NVRTC, the interpreter goes on.
  kAtOnce,         ///< The first run waits some seconds, and throws DeviceError if it cannot be compiled.
  kNever,
};

struct GpuOptions {
  /// The caller's cudaStream_t, which must outlive the device. Without one, the device makes its own.
  std::optional<void*> stream;
  /// Of a fused solve's block, which has an even number from 2 to 16.
  int most_warps = 8;
  /// Whether a fused solve copies as many weights as fit into shared memory, or reads them all through the caches.
  bool share_weights = true;
  /// Samples with one bf16 product in place of three, and so with errors near a percent. Gradients are not affected.
  bool coarse_sampling = false;
  Specialise specialise = Specialise::kWhenUsedOften;
};

/// The calling thread's current GPU, with a memory pool of its own. Throws DeviceError, with the cause, if there is
/// none that this build can use.
DevicePtr cuda_device(const GpuOptions& options = {});

/// "cpu", "cuda", or "auto" for a usable GPU if there is one and the CPU otherwise.
DevicePtr open_device(std::string_view name);

}  // namespace fusde
