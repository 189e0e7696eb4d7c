#include <platform.cuh>

#include <dlfcn.h>

#include <fusde/core/error.hpp>
#include <fusde/kernels/devices.hpp>

#include "cuda/cuda_backend.cuh"

namespace fusde {

void* cuda::cublas_symbol(const char* name) {
  static void* const library = [] {
    const std::string file = message("libcublas.so.", CUBLAS_VER_MAJOR);
    for (const char* directory : {"", FUSDE_CUDA_LIBRARY_DIR "/"}) {
      if (void* handle = dlopen((directory + file).c_str(), RTLD_NOW | RTLD_LOCAL)) return handle;
    }
    throw DeviceError(message("cannot load ", file, "; add its directory to LD_LIBRARY_PATH: ", dlerror()));
  }();
  void* symbol = dlsym(library, name);
  require<DeviceError>(symbol != nullptr, "cuBLAS has no function ", name);
  return symbol;
}

DevicePtr cuda_device(const GpuOptions& options) { return cuda::open_backend(options); }

}  // namespace fusde
