#pragma once

#include <fusde/core/array.hpp>
#include <fusde/kernels/devices.hpp>

namespace fusde {

struct Emulation {
  int shared_kib = 227;  ///< For each block: 227 on sm_90, 163 on sm_80, 99 on sm_86 and sm_89.
  /// Each warp runs as far as it can before the next starts. A missing barrier shows in one order or the other.
  bool reversed = false;
  GpuOptions options;
  Specialise specialise = Specialise::kNever;  ///< Overrules the options, since each kernel takes seconds.
};

/// The CUDA back end, compiled for the host. It has two multiprocessors, so blocks take several groups of paths.
DevicePtr emulated_cuda_device(Emulation emulation = {});

/// How many of this thread's calls would have waited for a real GPU, or allocated or freed memory.
Index emulated_stalls();

}  // namespace fusde
