#pragma once

#include <string_view>

#include <fusde/core/device.hpp>

namespace fusde {

/// The CPU, with a thread for each core that the process may use. Callers share one instance.
DevicePtr cpu_device();
/// A separate CPU device with its own threads and memory pool.
DevicePtr cpu_device(int threads);

/// The first visible GPU, with its own stream and memory pool. Throws DeviceError, with the cause, if there is none
/// that this build can use.
DevicePtr cuda_device();

/// "cpu", "cuda", or "auto" for a usable GPU if there is one and the CPU otherwise.
DevicePtr open_device(std::string_view name);

}  // namespace fusde
