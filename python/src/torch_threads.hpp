// PyTorch's OpenMP threads spin for milliseconds after each of its ops, and would fight fusde's own for the cores. So
// work that fusde.torch asks for runs on them, which also makes it follow torch.set_num_threads.
#pragma once

#include <string>

#include <fusde/core/thread_pool.hpp>

namespace fusde::python {

/// Looks for an OpenMP runtime among the libraries that a loaded one needs.
void find_openmp(const std::string& library);

/// Does nothing unless one has been found.
ThreadPool::Loan torch_threads();

}  // namespace fusde::python
