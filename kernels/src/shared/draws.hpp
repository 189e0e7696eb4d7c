// Random choices that both back ends make one item at a time.
#pragma once

#include <fusde/core/tensor.hpp>
#include <fusde/kernels/jumps.hpp>

namespace fusde {

/// Backend::add_jumps. An item is one step of one path.
struct JumpJob {
  JumpJob(const Tensor& laws, const double* lengths, const Tensor& in, const Tensor& out, const Tensor& slopes)
      : items(out.shape()[0] * out.shape()[1]),
        steps(out.shape()[1]),
        channels(out.shape()[2]),
        jumps(laws.shape()[0]),
        laws(laws.data<float>()),
        lengths(lengths),
        in(in.data<float>()),
        out(out.data<float>()),
        slopes(slopes.data<float>()) {}

  FUSDE_PORTABLE void operator()(Index item) const {
    add_step_jumps(laws, jumps, channels, lengths[item % steps], in + item * (channels + 2 * jumps),
                   out + item * channels, slopes != nullptr ? slopes + item * jumps * kJumpParameters : nullptr);
  }

  Index items;
  Index steps;
  Index channels;
  Index jumps;
  const float* laws;
  const double* lengths;
  const float* in;
  float* out;
  float* slopes;
};

FUSDE_PORTABLE void write_one_hot(Index chosen, Index count, float* row) {
  for (Index i = 0; i < count; ++i) row[i] = i == chosen ? 1 : 0;
}

}  // namespace fusde
