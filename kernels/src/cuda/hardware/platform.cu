#include <platform.cuh>

#include <dlfcn.h>

#include <fusde/core/error.hpp>
#include <fusde/kernels/devices.hpp>

#include "cuda/cuda_backend.cuh"

namespace fusde {

void* cuda::library_symbol(const char* library, int version, const char* name) {
  const std::string file = message("lib", library, ".so.", version);
  void* handle = dlopen(file.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (handle == nullptr) handle = dlopen((FUSDE_CUDA_LIBRARY_DIR "/" + file).c_str(), RTLD_NOW | RTLD_LOCAL);
  if (handle == nullptr)
    throw DeviceError(message("cannot load ", file, "; add its directory to LD_LIBRARY_PATH: ", dlerror()));
  void* symbol = dlsym(handle, name);
  require<DeviceError>(symbol != nullptr, file, " has no function ", name);
  return symbol;
}

DevicePtr cuda_device(const GpuOptions& options) { return cuda::open_backend(options); }

}  // namespace fusde
