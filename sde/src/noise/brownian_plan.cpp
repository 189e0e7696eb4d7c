#include <cmath>
#include <numbers>
#include <utility>

#include <fusde/autodiff/ops.hpp>
#include <fusde/sde/brownian_interval.hpp>

namespace fusde {
namespace {

Tensor drawn(const NoisePlan& plan, PathRange paths, Index channels, const DevicePtr& device, DType dtype) {
  Tensor out({paths.count, plan.steps(), channels}, dtype, device);
  backend_of(out).draw(plan, paths.first, out);
  return out;
}

// Of the matrices in the last two axes.
Var transposed(const Var& matrices) {
  const Index size = matrices.shape()[2];
  std::vector<Index> order(size * size);
  for (Index i = 0; i < size * size; ++i) order[i] = i % size * size + i / size;
  return reshape(take(reshape(matrices, {matrices.value().count() / (size * size), size * size}), 1, std::move(order)),
                 matrices.shape());
}

}  // namespace

Increments BrownianPlan::draw(PathRange paths, const DevicePtr& device, DType dtype) const {
  return complete({drawn(w, paths, channels, device, dtype),
                   levy_area == LevyArea::kNone ? Tensor() : drawn(h, paths, channels, device, dtype)},
                  paths);
}

Increments BrownianPlan::complete(Increments increments, PathRange paths) const {
  const Tensor like = increments.w.value();

  if (levy_area >= LevyArea::kDavie) {
    // A = H (x) W - W (x) H + lambda, where lambda is antisymmetric and, given H, normal.
    const Index steps = area.steps();
    const Var h_column = reshape(increments.h, {paths.count, steps, channels, 1});
    const Var h_row = reshape(increments.h, {paths.count, steps, 1, channels});
    const Var length = like.holding({steps, 1, 1}, lengths);
    const Var variance = levy_area == LevyArea::kDavie
                             ? (1.0 / 12) * square(length)
                             : combine(0.05, square(length), 0.2, length * (square(h_column) + square(h_row)));
    const Var normals = drawn(area, paths, channels * channels, like.device(), like.dtype())
                            .view({paths.count, steps, channels, channels});
    const Var half = h_column * reshape(increments.w, h_row.shape()) + sqrt(0.5 * variance) * normals;
    increments.area = half - transposed(half);
  }
  if (mixing.empty()) return increments;
  const Var factor = like.holding({channels, channels}, mixing);
  const auto mixed = [&](const Var& x) {
    if (!x.defined()) return x;
    return reshape(matmul(reshape(x, {x.value().count() / channels, channels}), factor,
                          {.transpose_b = true, .fixed_order = true}),
                   x.shape());
  };
  return {mixed(increments.w), mixed(increments.h),
          increments.area.defined() ? -mixed(transposed(mixed(increments.area))) : Var()};
}

BrownianPlan BrownianPlan::select(const std::vector<Index>& steps) const {
  BrownianPlan result{channels, levy_area, mixing};
  for (const Index step : steps) {
    const auto copy = [&](const NoisePlan& from, NoisePlan& to) {
      to.terms.insert(to.terms.end(), from.terms.begin() + from.first_term[step],
                      from.terms.begin() + from.first_term[step + 1]);
      to.end_step();
    };
    copy(w, result.w);
    if (levy_area != LevyArea::kNone) copy(h, result.h);
    if (levy_area < LevyArea::kDavie) continue;
    copy(area, result.area);
    result.lengths.push_back(lengths[step]);
  }
  return result;
}

Tensor standard_normal(Seed seed, PathRange paths, Index channels, const DevicePtr& device, DType dtype) {
  return drawn({{{seed, 1.0F}}, {0, 1}}, paths, channels, device, dtype).view({paths.count, channels});
}

}  // namespace fusde
