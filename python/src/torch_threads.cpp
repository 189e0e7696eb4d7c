#include "torch_threads.hpp"

#include <dlfcn.h>

namespace fusde::python {
namespace {

// What GCC compiles `omp parallel` to. LLVM's and Intel's runtimes have it too. No count of threads means the usual
// one.
void (*gomp_parallel)(void (*body)(void*), void* data, unsigned threads, unsigned flags) = nullptr;

void run_on_team(void (*body)(void*), void* data) { gomp_parallel(body, data, 0, 0); }

}  // namespace

void find_openmp(const std::string& library) {
  if (void* handle = dlopen(library.c_str(), RTLD_LAZY | RTLD_NOLOAD))
    gomp_parallel = reinterpret_cast<decltype(gomp_parallel)>(dlsym(handle, "GOMP_parallel"));
}

ThreadPool::Loan torch_threads() { return ThreadPool::Loan(gomp_parallel != nullptr ? run_on_team : nullptr); }

}  // namespace fusde::python
