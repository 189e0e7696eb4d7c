// The maximum mean discrepancy between whitened signatures, as an objective.
#include <algorithm>

#include <fusde/autodiff/ops.hpp>
#include <fusde/core/cholesky.hpp>
#include <fusde/gan/mmd.hpp>
#include <fusde/gan/objective.hpp>

namespace fusde {
namespace {

class SignatureMmd final : public Objective {
 public:
  SignatureMmd(int depth, const BatchSource& source, const Generator& generator)
      : times_(generator.stepping.times), depth_(depth) {
    // Words differ in size by orders of magnitude, so each is measured against its spread over real paths.
    const Var real =
        signature_features(source.spread(std::min<Index>(source.data().paths(), 2048)).real, times_, depth_);
    centre_ = mean(real, 0);
    const Var spread = sqrt(mean(square(real - centre_), 0));
    gain_ = spread / (square(spread) + 1e-8);
    // They are also nearly collinear, and unwhitened the few large directions would hide all the others.
    const Var tamed = tame(real);
    const Var centred = tamed - mean(tamed, 0);
    const Index size = real.shape()[1];
    std::vector<double> covariance =
        ((1 / static_cast<double>(real.shape()[0])) * matmul(centred, centred, {.transpose_a = true}))
            .value()
            .values<double>();
    for (Index i = 0; i < size; ++i) covariance[i * size + i] += kRidge;
    whitener_ = Tensor(Array({size, size}, invert_lower(cholesky(covariance, size), size)).as(DType::kFloat32),
                       real.value().device());
  }

  Var loss(const Model& model, const Batch& batch, Seed seed) const override {
    return discrepancy(batch, generate_like(model, batch, seed));
  }

  double distance(const Model& /*model*/, const Batch& batch, const Var& fake) const override {
    return discrepancy(batch, fake).value().item();
  }

 private:
  // The features of paths with like conditions are compared, as well as those of all paths.
  Var discrepancy(const Batch& batch, const Var& fake) const {
    const Var a = features(batch.real);
    const Var b = features(fake);
    const double per_feature = 1 / static_cast<double>(a.shape()[1]);
    if (!batch.condition.defined()) return per_feature * squared_mmd(a, b);
    const Var gaps = a - b;
    const Var pairs = sum(square(matmul(batch.condition, gaps, {.transpose_a = true}))) -
                      sum(square(gaps) * sum(square(batch.condition), 1));
    const auto size = static_cast<double>(batch.size());
    return per_feature * combine(1, squared_mmd(a, b), 1 / (size * (size - 1)), pairs);
  }

  // Deep words have heavy tails. Logarithmic growth tames them, and unlike a bound it still has a slope where an
  // untrained generator's words lie.
  Var tame(const Var& words) const {
    const Var x = (words - centre_) * gain_;
    const Var root = sqrt(square(x) + 1);
    return x / root * log(root + 1);
  }

  Var features(const Var& paths) const {
    return matmul(tame(signature_features(paths, times_, depth_)), whitener_, {.transpose_b = true});
  }

  static constexpr double kRidge = 1e-3;  // directions with less variance than this are mostly noise
  TimeGrid times_;
  int depth_;
  Var centre_;
  Var gain_;
  Var whitener_;
};

}  // namespace

ObjectiveMaker signature_mmd_objective(int depth) {
  return [=](const BatchSource& training, const Generator& generator, Seed /*seed*/) {
    return std::make_unique<SignatureMmd>(depth, training, generator);
  };
}

}  // namespace fusde
