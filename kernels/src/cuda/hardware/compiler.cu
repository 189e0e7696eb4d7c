// Compiles kernels with NVRTC, on other threads. NVRTC keeps its own cache of them on disk.
#include <platform.cuh>

#include <algorithm>
#include <atomic>
#include <map>
#include <mutex>
#include <semaphore>
#include <thread>

#include <nvrtc.h>
#include <unistd.h>

#include "cuda/cuda_backend.cuh"
#include "embedded_headers.hpp"

namespace fusde::cuda {

#if CUDART_VERSION >= 12080

namespace {

#define FUSDE_NVRTC(name) reinterpret_cast<decltype(name)*>(library_symbol("nvrtc", CUDART_VERSION / 1000, #name))

void check_nvrtc(nvrtcResult status) {
  if (status != NVRTC_SUCCESS) throw DeviceError(message("NVRTC failed: ", FUSDE_NVRTC(nvrtcGetErrorString)(status)));
}

class Compiler {
 public:
  Compiler() = default;
  Compiler(const Compiler&) = delete;
  Compiler& operator=(const Compiler&) = delete;
  ~Compiler() { abandon(); }

  std::shared_future<std::string> start(std::string source, int architecture) {
    const std::lock_guard lock(mutex_);
    const auto [job, added] = jobs_.try_emplace({architecture, std::move(source)});
    if (added) job->second = std::async(std::launch::async, &Compiler::compile, this, std::cref(job->first)).share();
    return job->second;
  }

  // NVRTC must be idle before the process destroys its statics.
  void abandon() {
    const std::lock_guard lock(mutex_);
    abandoned_ = true;
    for (const auto& [key, job] : jobs_) job.wait();
    abandoned_ = false;
  }

 private:
  using Key = std::pair<int, std::string>;

  std::string compile(const Key& key) {
    cores_.acquire();
    const std::unique_ptr<Compiler, void (*)(Compiler*)> turn(this, [](Compiler* self) { self->cores_.release(); });
    nvrtcProgram program = nullptr;
    check_nvrtc(FUSDE_NVRTC(nvrtcCreateProgram)(&program, key.second.c_str(), "scan.cu", std::size(kHeaderNames),
                                                kHeaderTexts, kHeaderNames));
    const std::unique_ptr<nvrtcProgram, decltype(nvrtcDestroyProgram)*> owner(&program,
                                                                              FUSDE_NVRTC(nvrtcDestroyProgram));
    check_nvrtc(FUSDE_NVRTC(nvrtcSetFlowCallback)(
        program, [](void* self, void*) { return static_cast<Compiler*>(self)->abandoned_ ? 1 : 0; }, this));
    const std::string target = message("--gpu-architecture=sm_", key.first);
    const std::array options{"--std=c++20", "--fmad=false", "-default-device", target.c_str()};
    const bool compiled = FUSDE_NVRTC(nvrtcCompileProgram)(program, options.size(), options.data()) == NVRTC_SUCCESS;
    std::size_t size = 0;
    check_nvrtc((compiled ? FUSDE_NVRTC(nvrtcGetCUBINSize) : FUSDE_NVRTC(nvrtcGetProgramLogSize))(program, &size));
    std::string result(size, '\0');
    check_nvrtc((compiled ? FUSDE_NVRTC(nvrtcGetCUBIN) : FUSDE_NVRTC(nvrtcGetProgramLog))(program, result.data()));
    require<DeviceError>(compiled, "NVRTC could not compile a kernel: ", result.c_str());
    return result;
  }

  std::mutex mutex_;
  std::map<Key, std::shared_future<std::string>> jobs_;
  std::counting_semaphore<> cores_{std::max(1U, std::thread::hardware_concurrency() / 2)};
  std::atomic<bool> abandoned_ = false;
};

Compiler& compiler() {
  static Compiler instance;
  return instance;
}

// The main thread's locals end before any static does, including those that NVRTC makes as it works.
struct ExitGuard {
  ~ExitGuard() { compiler().abandon(); }
};
[[maybe_unused]] const bool kGuarded = [] {
  if (gettid() == getpid()) thread_local const ExitGuard guard;
  return true;
}();

}  // namespace

std::shared_future<std::string> compile_kernel(std::string source, int architecture) {
  return compiler().start(std::move(source), architecture);
}

void* load_kernel(const std::string& image, const char* name) {
  // Kernels stay loaded, since recorded launches and users' graphs may outlive the programs that they came from.
  static std::mutex mutex;
  static std::map<const char*, cudaKernel_t> loaded;
  const std::lock_guard lock(mutex);
  cudaKernel_t& kernel = loaded[image.data()];
  if (kernel != nullptr) return kernel;
  cudaLibrary_t library = nullptr;
  check(cudaLibraryLoadData(&library, image.data(), nullptr, nullptr, 0, nullptr, nullptr, 0), "load a kernel");
  check(cudaLibraryGetKernel(&kernel, library, name), "find a kernel");
  return kernel;
}

#else

std::shared_future<std::string> compile_kernel(std::string /*source*/, int /*architecture*/) {
  return std::async(std::launch::deferred, [] { return std::string(); }).share();
}

void* load_kernel(const std::string& /*image*/, const char* /*name*/) {
  throw DeviceError("specialised kernels need a build with CUDA 12.8 or newer");
}

#endif

}  // namespace fusde::cuda
