#include <fusde/kernels/devices.hpp>

#include <fusde/core/error.hpp>

namespace fusde {

DevicePtr open_device(std::string_view name) {
  if (name == "cpu") return cpu_device();
  if (name == "cuda") return cuda_device();
  require(name == "auto", "unknown device '", name, "'; the choices are auto, cpu, cuda");
  try {
    return cuda_device();
  } catch (const DeviceError&) {
    return cpu_device();
  }
}

}  // namespace fusde
