#include <array>

#include "cuda/cuda_backend.cuh"
#include "cuda/numbers.cuh"
#include "shared/signature_job.hpp"

namespace fusde::FUSDE_CUDA_NAMESPACE {
namespace {

FUSDE_FORMULA Real load(const float* from) { return *from; }
FUSDE_FORMULA void store(float* to, Real x) { *to = x; }

#include "shared/signature.inc"

// A thread for each chunk of words and each path. Neighbouring threads take neighbouring paths, so accesses coalesce.
__global__ void signature_kernel(int depth, const __grid_constant__ SignatureJob job) {
  for (Index i = first_item(); i < job.chunks * job.paths; i += item_stride()) {
    run_signature_chunk(depth, job, i / job.paths, i % job.paths);
  }
}

}  // namespace

void CudaBackend::signature(int depth, const Tensor& out, const Tensor& increments) {
  const SignatureJob job = signature_job(depth, out.shape()[0], increments, out);
  launch_over(job.chunks * job.paths, signature_kernel, depth, job);
}

void CudaBackend::signature_backward(int depth, const Tensor& gradient, const Tensor& increments,
                                     const Tensor& signature, const Tensor& cotangent) {
  // Each chunk needs its own copy of the gradient, so there are only enough to fill the device.
  const Index chunks = ceil_div(Index{512} * properties_.multiProcessorCount, increments.shape()[2]);
  run_signature_backward(
      signature_job(depth, chunks, increments, signature), gradient, cotangent,
      [&](const SignatureJob& job) { launch_over(job.chunks * job.paths, signature_kernel, depth, job); });
}

}  // namespace fusde::FUSDE_CUDA_NAMESPACE
