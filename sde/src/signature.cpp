#include <fusde/sde/signature.hpp>

#include <algorithm>

#include <fusde/autodiff/ops.hpp>
#include <fusde/core/error.hpp>

namespace fusde {
namespace {

Var unfused_signature(const Var& increments, int depth) {
  const Index batch = increments.shape()[0];
  Vars levels(depth);
  for (Index at = 0; at < increments.shape()[1]; ++at) {
    const Var step = slice(increments, 1, at, at + 1);
    for (int top = depth - 1; top >= 0; --top) {
      Var sum = filled(step.value(), {batch, 1}, 1);
      for (int k = 0; k <= top; ++k) {
        sum = flatten(reshape(sum, {batch, sum.shape()[1], 1}) * ((1.0 / (top + 1 - k)) * step));
        if (at > 0) sum = sum + levels[k];
      }
      levels[top] = sum;
    }
  }
  return concat(levels, 1);
}

Var fused_signature(const Var& increments, int depth) {
  const Shape& shape = increments.shape();
  const Index padding = (kSignaturePaths - shape[0] % kSignaturePaths) % kSignaturePaths;
  const Var lanes =
      reshape(pad(transpose(flatten(increments)), 1, 0, padding), {shape[1], shape[2], shape[0] + padding});
  const Tensor out = lanes.value().empty_like({signature_size(shape[2], depth), shape[0] + padding});
  backend_of(out).signature(depth, out, lanes.value());
  const Var words = record({lanes}, out, [depth](const RuleContext& c) {
    const Tensor gradient = c.inputs[0].value().empty_like(c.inputs[0].shape());
    backend_of(gradient).signature_backward(depth, gradient, c.inputs[0].value(), c.outputs[0].value(),
                                            c.cotangents[0].value());
    return Vars{record({c.inputs[0], c.cotangents[0]}, gradient, [](const RuleContext&) -> Vars {
      throw std::invalid_argument("[signature] a second derivative needs Route::kUnfused");
    })};
  });
  return slice(transpose(words), 0, 0, shape[0]);
}

}  // namespace

Index signature_size(Index channels, int depth) {
  Index size = 0;
  for (int level = 0; level < depth; ++level) size = std::min(channels * (size + 1), kMaxSignatureSize + 1);
  return size;
}

Solution signature(const Var& paths, int depth, Route route) {
  require(paths.shape().size() == 3 && paths.shape()[1] >= 2 && paths.value().count() > 0,
          "[signature] paths must be [batch, two or more points, channels], not ", paths.shape());
  require(depth >= 1 && depth <= kMaxSignatureDepth, "[signature] the depth must be from 1 to 6, not ", depth);
  require(signature_size(paths.shape()[2], depth) <= kMaxSignatureSize, "[signature] ", paths.shape()[2],
          " channels to depth ", depth, " make more than 2^24 words");
  const Var increments = difference(paths, 1);
  if (route == Route::kFused && paths.value().dtype() == DType::kFloat32) {
    return {fused_signature(increments, depth), Route::kFused};
  }
  return {unfused_signature(increments, depth), Route::kUnfused};
}

}  // namespace fusde
