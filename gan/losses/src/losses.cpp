#include <fusde/gan/losses.hpp>

#include <fusde/autodiff/ops.hpp>
#include <fusde/core/error.hpp>

namespace fusde {

Var mix_paths(const Var& real, const Var& fake, const Var& mix) {
  const Var weights = reshape(mix.detached(), {mix.value().count(), 1, 1});
  return fake.detached() + weights * (real.detached() - fake.detached());
}

Var critic_slope(const Critic& critic, const Var& paths, const Var& condition, std::span<const Index> lengths) {
  const Var points = Var::leaf(paths.value());
  return grad(sum(critic(points, condition, lengths).values), {points}, Gradient::kDifferentiable).front();
}

Var gradient_penalty(const Var& slope, Penalty kind) {
  require(slope.shape().size() == 3, "a slope must be [batch, points, channels], not ", slope.shape());

  const Var excess = sqrt(sum(square(flatten(slope)), 1)) - 1;
  return mean(square(kind == Penalty::kOneSided ? relu(excess) : excess));
}

Var score_gap(const Critic& critic, const Var& real, const Var& fake, const Var& condition,
              std::span<const Index> lengths) {
  require(real.shape() == fake.shape(), "real paths have shape ", real.shape(), ", and fake ones ", fake.shape());
  // One solve for both gives the device twice the paths to spread out.
  std::vector<Index> both_lengths(lengths.begin(), lengths.end());
  both_lengths.insert(both_lengths.end(), lengths.begin(), lengths.end());
  const Var scores =
      critic(concat({real, fake}, 0), condition.defined() ? concat({condition, condition}, 0) : Var(), both_lengths)
          .values;
  const Index batch = real.shape()[0];
  return mean(slice(scores, 0, 0, batch) - slice(scores, 0, batch, 2 * batch));
}

}  // namespace fusde
