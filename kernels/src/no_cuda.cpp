#include <fusde/core/error.hpp>
#include <fusde/kernels/devices.hpp>

namespace fusde {

DevicePtr cuda_device(const GpuOptions& /*options*/) {
  throw DeviceError("no usable CUDA GPU: this build has no CUDA support; rebuild with nvcc and -DFUSDE_CUDA=ON");
}

}  // namespace fusde
