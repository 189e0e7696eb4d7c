#include <array>

#include "cpu/cpu_backend.hpp"
#include "cpu/targets.hpp"
#include "shared/signature_job.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/signature.cpp"
#include <hwy/foreach_target.h>

#include "cpu/simd-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace fusde::cpu::HWY_NAMESPACE {

#include "shared/signature.inc"

void sign_paths(int depth, SignatureJob job, Index first_path) {
  for (Index path = first_path; path < first_path + kSignaturePaths; path += kLanes) {
    run_signature_chunk(depth, job, 0, path);
  }
}

}  // namespace fusde::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace fusde::cpu {
namespace {

HWY_EXPORT(sign_paths);

// Groups of paths are tasks enough, so all the words form one chunk.
void run_groups(ThreadPool& threads, int depth, const SignatureJob& job) {
  threads.parallel_for(job.paths / kSignaturePaths, [&](Index group) {
    HWY_DYNAMIC_DISPATCH(sign_paths)(depth, job, group * kSignaturePaths);
  });
}

}  // namespace

void CpuBackend::signature(int depth, const Tensor& out, const Tensor& increments) {
  run_groups(threads_, depth, signature_job(depth, 1, increments, out));
}

void CpuBackend::signature_backward(int depth, const Tensor& gradient, const Tensor& increments,
                                    const Tensor& signature, const Tensor& cotangent) {
  run_signature_backward(signature_job(depth, 1, increments, signature), gradient, cotangent,
                         [&](const SignatureJob& job) { run_groups(threads_, depth, job); });
}

}  // namespace fusde::cpu
#endif
