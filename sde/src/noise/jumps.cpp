#include <fusde/sde/jumps.hpp>

#include <fusde/autodiff/ops.hpp>
#include <fusde/core/error.hpp>

namespace fusde {

Var with_jumps(const Tensor& brownian, const TimeGrid& times, const Var& laws) {
  require_alike("with_jumps", brownian, laws.value());
  require(brownian.dtype() == DType::kFloat32 && laws.shape().size() == 2 && laws.shape()[1] == kJumpParameters,
          "[with_jumps] the laws must be float32 [jumps, 3], not ", laws.shape());
  const Index jumps = laws.shape()[0];
  require(brownian.rank() == 3 && brownian.shape()[1] == times.steps() && brownian.shape()[2] >= 3 * jumps,
          "[with_jumps] the increments must be [paths, ", times.steps(), ", ", 3 * jumps, " or more], not ",
          brownian.shape());
  const Index paths = brownian.shape()[0];
  std::vector<double> lengths(times.steps());
  for (Index step = 0; step < times.steps(); ++step) lengths[step] = times[step + 1] - times[step];
  const Tensor out = brownian.empty_like({paths, times.steps(), brownian.shape()[2] - 2 * jumps});
  const Tensor slopes =
      laws.tracked() ? brownian.empty_like({paths * times.steps(), jumps, kJumpParameters}) : Tensor();
  backend_of(out).add_jumps(laws.value(), lengths, brownian, out, slopes);
  return record({laws}, out, [slopes, jumps](const RuleContext& context) {
    require(!context.inputs[0].tracked(), "[with_jumps] the laws have no second derivatives");
    const Var cotangent = reshape(slice(context.cotangents[0], 2, 0, jumps), {slopes.shape()[0], jumps, 1});
    return Vars{reshape(sum(cotangent * slopes, 0), {jumps, kJumpParameters})};
  });
}

}  // namespace fusde
