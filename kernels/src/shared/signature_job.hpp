#pragma once

#include <algorithm>
#include <type_traits>

#include <fusde/kernels/backend.hpp>

#include <fusde/kernels/portable.hpp>

namespace fusde {

/// A signature kernel's arguments. The longest words are dealt into `chunks` ranges, which run independently.
struct SignatureJob {
  Index steps;
  Index channels;
  Index paths;
  Index words;
  Index chunks;
  const float* increments;
  float* signature;
  const float* cotangent;  ///< Null going forward.
  float* gradients;        ///< [chunks, steps, channels, paths], added to.
};

inline SignatureJob signature_job(int depth, Index max_chunks, const Tensor& increments, const Tensor& signature) {
  const Shape& shape = increments.shape();
  Index words = 1;
  for (int level = 0; level < depth; ++level) words *= shape[1];
  return {shape[0],
          shape[1],
          shape[2],
          words,
          std::min(words, max_chunks),
          increments.data<float>(),
          signature.data<float>()};
}

/// Has `run` take the job backward, then sums the chunks' gradients in order.
template <class Run>
void run_signature_backward(SignatureJob job, const Tensor& gradient, const Tensor& cotangent, const Run& run) {
  const Tensor partial = filled(gradient, {job.chunks, gradient.count()}, 0);
  job.cotangent = cotangent.data<float>();
  job.gradients = partial.data<float>();
  run(job);
  backend_of(gradient).sum({1, job.chunks, gradient.count()}, gradient, partial);
}

}  // namespace fusde
