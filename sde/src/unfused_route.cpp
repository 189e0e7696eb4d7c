// The twin of the fused kernels, and the route for any other field: the solver's formula in ordinary tape ops.
#include <utility>

#include <fusde/autodiff/ops.hpp>
#include <fusde/core/error.hpp>

#include "problem.hpp"

namespace fusde {
namespace {

class TapeAlgebra {
 public:
  using Scalar = double;
  using Vector = Var;

  TapeAlgebra(const Problem& problem, const Increments& increments)
      : problem_(problem), w_(unstack(increments.w)), h_(unstack(increments.h)), area_(unstack(increments.area)) {}

  Var drift(double t, const Var& x) const { return evaluate("drift", problem_.equation.drift, t, x, 1); }
  Var diffusion(double t, const Var& x) const {
    return evaluate("diffusion", problem_.equation.diffusion, t, x, noise() == Noise::kDiagonal ? 1 : channels());
  }

  Var diffusion_along(double t, const Var& x, const Var& direction) const {
    const TapeMark mark;
    const Var moving = x.tracked() ? reshape(x, x.shape()) : Var::leaf(x.value());
    const Var g = diffusion(t, moving);
    Vars tracked;
    mark.collect_inputs({g, direction}, tracked);
    return jvp({g}, {moving}, {direction}, tracked.empty() ? Gradient::kConstant : Gradient::kDifferentiable).front();
  }

  Var apply(const Var& g, const Var& z) const {
    if (noise() == Noise::kDiagonal || channels() == 1) return g * z;
    return flatten(sum(
        reshape(g, {problem_.batch(), problem_.state(), channels()}) * reshape(z, {z.shape()[0], 1, channels()}), 2));
  }

  Var increment(int step) const { return w_[step]; }
  Var space_time_area(int step) const { return h_[step]; }
  Var area_column(int step, int channel) const {
    return flatten(slice(reshape(area_[step], {problem_.batch(), channels(), channels()}), 2, channel, channel + 1));
  }
  Var ones() const { return filled(problem_.start.value(), {1, channels()}, 1); }
  Var unit(int channel) const {
    return pad(filled(problem_.start.value(), {1, 1}, 1), 1, channel, channels() - 1 - channel);
  }
  static Var add(const Var& x, double weight, const Var& y) { return weight == 0 ? x : combine(1, x, weight, y); }
  static Var constant(const Var& x) { return x.detached(); }
  Index channels() const { return problem_.channels(); }
  Noise noise() const { return problem_.equation.noise; }
  Calculus calculus() const { return problem_.equation.calculus; }
  double clock_rate() const { return problem_.clock.rate; }

 private:
  Var evaluate(const char* name, const Field& field, double t, const Var& x, Index columns) const {
    const Index batch = problem_.batch();
    const Var value = field(t, x, problem_.condition);
    const Shape shape{batch, problem_.state() * columns};
    require(value.shape() == shape || value.shape() == Shape{batch, problem_.state(), columns}, "[solve] the ", name,
            " gave shape ", value.shape(), ", not ", shape);
    return value.shape() == shape ? value : flatten(value);
  }

  const Problem& problem_;
  Vars w_;
  Vars h_;
  Vars area_;
};

}  // namespace

Var Field::operator()(double time, const Var& state, const Var& condition) const {
  if (!network) return function(time, state);
  return (*network)(concat({filled(state.value(), {state.shape().at(0), 1}, time), state, condition}, 1));
}

Var field_change(const Problem& problem, double time, const Var& state, double dt, const Var& dz) {
  const TapeAlgebra algebra(problem, {});
  return combine(dt, algebra.drift(problem.clock(time), state), 1,
                 algebra.apply(algebra.diffusion(problem.clock(time), state), dz));
}

Trajectory solve_unfused(const Problem& problem, bool with_ends) {
  const Index size = problem.state();
  const TapeAlgebra algebra(problem, problem.increments());
  const Var state = problem.carries_probe ? slice(problem.start, 1, 0, size) : problem.start;
  Stepper stepper(algebra, problem.solver, state,
                  problem.carries_probe ? slice(problem.start, 1, size, 2 * size) : state);
  Vars outputs;
  if (problem.saved.front()) outputs.push_back(state);
  for (const Evaluation<double>& evaluation : problem.schedule()) {
    stepper.advance(evaluation, [&](int /*point*/) { outputs.push_back(stepper.state); });
  }
  if (problem.carries_probe) outputs.push_back(stepper.probe);
  Trajectory result{reshape(concat(outputs, 1), {problem.batch(), problem.points(), size}), {}, Route::kUnfused};
  if (with_ends)
    result.ends =
        concat({stepper.state.detached(), stepper.probe.detached()}, 0).value().view({2, problem.batch(), size});
  return result;
}

}  // namespace fusde
