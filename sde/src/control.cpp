#include <fusde/sde/control.hpp>

#include <numeric>
#include <utility>

#include <fusde/autodiff/ops.hpp>
#include <fusde/core/error.hpp>

namespace fusde {
namespace {

// Each value is a weighted sum of the points before, at the start of and at the end of its step.
Var blend(const Var& points, const TimeGrid& knots, const TimeGrid& times, bool cubic) {
  require(points.shape().size() == 3 && points.shape()[1] == knots.points(), "a path through ", knots.points(),
          " knots needs points of shape [batch, ", knots.points(), ", channels], not ", points.shape());
  std::array<std::vector<Index>, 3> sources;
  std::array<std::vector<double>, 3> weights;
  for (const double time : times.times()) {
    const Index step = knots.step_at(time);
    const double length = knots[step + 1] - knots[step];
    const double s = (time - knots[step]) / length;
    // The cubic is the chord plus this much of the change from the chord's slope to the previous one.
    const double bend = cubic && step > 0 ? s * (1 - s) * (1 - s) : 0;
    const double back = bend == 0 ? 0 : bend * length / (knots[step] - knots[step - 1]);
    for (const int i : {0, 1, 2}) sources.at(i).push_back(std::max<Index>(0, step + i - 1));
    weights[0].push_back(-back);
    weights[1].push_back(1 - s + bend + back);
    weights[2].push_back(s - bend);
  }
  const auto term = [&](int i) {
    return points.value().holding({times.points(), 1}, weights.at(i)) * take(points, 1, sources.at(i));
  };
  return cubic ? term(0) + term(1) + term(2) : term(1) + term(2);
}

Control through(const Var& points, const TimeGrid& knots, bool cubic) {
  return {.path = [=](const TimeGrid& times) { return blend(points, knots, times, cubic); },
          .knots = knots.times(),
          .smooth = true};
}

}  // namespace

Control Control::brownian(BrownianInterval& motion, std::uint64_t first_path) { return {&motion, first_path}; }

Control Control::from_increments(Var w, Var h, Var area) {
  return {.supplied = {std::move(w), std::move(h), std::move(area)}};
}

Control Control::linear(const Var& points) { return {.supplied = {difference(points, 1)}, .smooth = true}; }

Control Control::linear(const Var& points, const TimeGrid& knots) { return through(points, knots, false); }

Control Control::hermite(const Var& points, const TimeGrid& knots) { return through(points, knots, true); }

Control Control::rectilinear(const Var& points, const TimeGrid& knots) {
  std::vector<double> corners;
  std::vector<double> clock;
  std::vector<Index> held;
  for (Index corner = 0; corner <= 2 * knots.steps(); ++corner) {
    corners.push_back(std::midpoint(knots[corner / 2], knots[(corner + 1) / 2]));
    clock.push_back(knots[(corner + 1) / 2] - knots.front());
    held.push_back(corner / 2);
  }
  const Var values = take(interpolate(points, knots, knots), 1, std::move(held));
  const Var time = broadcast(points.value().holding({values.shape()[1], 1}, std::move(clock)),
                             {values.shape()[0], values.shape()[1], 1});
  return through(concat({time, values}, 2), TimeGrid(std::move(corners)), false);
}

Var interpolate(const Var& points, const TimeGrid& knots, const TimeGrid& times) {
  return blend(points, knots, times, false);
}

}  // namespace fusde
