#include <fusde/sde/control.hpp>

#include <utility>

#include <fusde/autodiff/ops.hpp>
#include <fusde/core/error.hpp>

namespace fusde {

Control Control::brownian(BrownianInterval& motion, const TimeGrid& times, std::uint64_t first_path) {
  Control control;
  control.noise_ = motion.plan(times);
  control.first_path_ = first_path;
  control.channels_ = motion.channels();
  return control;
}

Control Control::from_increments(Var increments) {
  require(increments.shape().size() == 3, "increments must be [batch, steps, channels], not ", increments.shape());
  Control control;
  control.channels_ = increments.shape()[2];
  control.increments_ = std::move(increments);
  return control;
}

Control Control::linear(const Var& points) { return from_increments(difference(points, 1)); }

Control Control::linear(const Var& points, const TimeGrid& knots, const TimeGrid& times) {
  return linear(interpolate(points, knots, times));
}

Var interpolate(const Var& points, const TimeGrid& knots, const TimeGrid& times) {
  require(points.shape().size() == 3 && points.shape()[1] == knots.points(), "a path through ", knots.points(),
          " knots needs points of shape [batch, ", knots.points(), ", channels], not ", points.shape());
  std::vector<Index> before;
  std::vector<Index> after;
  std::vector<double> fractions;
  for (const double time : times.times()) {
    const Index step = knots.step_at(time);
    before.push_back(step);
    after.push_back(step + 1);
    fractions.push_back((time - knots[step]) / (knots[step + 1] - knots[step]));
  }
  const Tensor& like = points.value();
  const Var fraction = Tensor(Array({times.points(), 1}, std::move(fractions)).as(like.dtype()), like.device());
  return (1 - fraction) * take(points, 1, std::move(before)) + fraction * take(points, 1, std::move(after));
}

}  // namespace fusde
