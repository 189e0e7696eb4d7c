#include <fusde/gan/mmd.hpp>

#include <fusde/autodiff/ops.hpp>
#include <fusde/core/error.hpp>
#include <fusde/sde/signature.hpp>

namespace fusde {

int affordable_depth(Index channels, int depth, Index max_size) {
  while (depth > 1 && signature_size(channels + 1, depth) > max_size) --depth;
  return depth;
}

Var signature_features(const Var& paths, const TimeGrid& times, int depth) {
  std::vector<double> unit_times;
  for (const double time : times.times()) unit_times.push_back((time - times.front()) / (times.back() - times.front()));
  const Tensor& like = paths.value();
  const Var clock = like.holding({times.points(), 1}, std::move(unit_times));
  return signature(pad(concat({broadcast(clock, {like.shape().at(0), times.points(), 1}), paths}, 2), 1, 1, 0), depth)
      .values;
}

Var squared_mmd(const Var& a, const Var& b) {
  const Var mean_a = mean(a, 0);
  const Var mean_b = mean(b, 0);
  // The variance of a set's mean, which is what the plain squared distance overstates by.
  const auto excess = [](const Var& features, const Var& centre) {
    const auto count = static_cast<double>(features.shape()[0]);
    require(count >= 2, "an MMD needs at least two paths on each side");
    return (1 / (count * (count - 1))) * sum(square(features - centre));
  };
  return sum(square(mean_a - mean_b)) - excess(a, mean_a) - excess(b, mean_b);
}

}  // namespace fusde
