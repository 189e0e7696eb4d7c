// The twin of the fused kernels, and the route for any field that cannot be fused: a StepProgram in ordinary tape ops.
#include <algorithm>
#include <utility>

#include <fusde/autodiff/ops.hpp>
#include <fusde/core/error.hpp>

#include "routes/run_step.hpp"
#include "routes/trace_fields.hpp"

namespace fusde {
namespace {

using TapeValue = StepValue<Var>;

class TapeMachine {
 public:
  TapeMachine(const Problem& problem, const StepProgram& program) : problem_(problem), program_(program) {}

  void set_step(Index from, Index to, Increments drivers) {
    from_ = from;
    to_ = to;
    drivers_ = std::move(drivers);
  }

  TapeValue evaluate(const StepOp& op, const Var& x) const {
    TapeValue value{!op.differentiated ? x : x.tracked() ? reshape(x, x.shape()) : Var::leaf(x.value())};
    const auto time_of = [&](Index path) {
      return problem_.clock(program_.time(op.index, problem_.time(from_, path), problem_.time(to_, path)));
    };
    const auto call = [&](bool diffusion) {
      const Field& field = diffusion ? problem_.equation.diffusion : problem_.equation.drift;
      return checked_field(problem_, diffusion,
                           problem_.path_times != nullptr
                               ? field(for_each_path(time_of), value.vector, problem_.condition)
                               : field(time_of(0), value.vector, problem_.condition));
    };
    if (op.wants_drift) value.drift = call(false);
    if (op.wants_diffusion) value.diffusion = call(true);
    return value;
  }

  Var apply(const TapeValue& value, const Var& z) const {
    const Index channels = problem_.channels();
    if (problem_.equation.noise == Noise::kDiagonal || channels == 1) return value.diffusion * z;
    return flatten(sum(reshape(value.diffusion, {problem_.batch(), problem_.state(), channels}) *
                           reshape(z, {z.shape()[0], 1, channels}),
                       2));
  }

  Var add(const Var& a, StepWeight weight, const Var& b) const {
    if (problem_.path_times == nullptr || weight.power == 0)
      return a.defined() ? combine(1, a, weight.at(length(0)), b) : weight.at(length(0)) * b;
    const Var term = for_each_path([&](Index path) { return weight.at(length(path)); }) * b;
    return a.defined() ? a + term : term;
  }

  Var shift(const Var& a, StepWeight weight) const {
    return problem_.path_times == nullptr ? a + weight.at(length(0)) : add(a, weight, ones());
  }

  static Var map(MapOp op, const Var& a, const Var& b) { return elementwise({op}, a, b); }
  static Var constant(const Var& a) { return a.detached(); }
  static Var along(const Var& a, const Var& x, const Var& direction) {
    return jvp({a}, {x}, {direction}, Gradient::kDifferentiable).front();
  }

  Var against(const Var& a, const Var& x, const Var& weights, bool gathers) {
    Vars inputs = gathers ? gathered : Vars();
    inputs.push_back(x);
    const Vars gradients = partial_vjp({a}, {broadcast(weights, a.shape())}, inputs,
                                       gathers ? Gradient::kConstant : Gradient::kDifferentiable);
    for (std::size_t i = 0; i + 1 < inputs.size(); ++i) totals[i] = totals[i] + gradients[i];
    return gradients.back();
  }

  Var control(StepOp::Kind kind, int channel) const {
    const Index channels = problem_.channels();
    switch (kind) {
      case StepOp::Kind::kIncrement: return drivers_.w;
      case StepOp::Kind::kSpaceTimeArea: return drivers_.h;
      case StepOp::Kind::kAreaColumn:
        return flatten(slice(reshape(drivers_.area, {problem_.batch(), channels, channels}), 2, channel, channel + 1));
      case StepOp::Kind::kUnit: return pad(slice(ones(), 1, 0, 1), 1, channel, channels - 1 - channel);
      default: return ones();
    }
  }

  Vars gathered;
  Vars totals;

 private:
  Var ones() const { return filled(problem_.start.value(), {1, problem_.channels()}, 1); }

  double length(Index path) const {
    return (program_.kind.adjoint ? -1 : 1) * (problem_.time(to_, path) - problem_.time(from_, path));
  }

  template <class Number>
  Var for_each_path(const Number& number) const {
    std::vector<double> values;
    for (Index path = 0; path < problem_.batch(); ++path) values.push_back(number(path));
    return problem_.start.value().holding({problem_.batch(), 1}, std::move(values));
  }

  const Problem& problem_;
  const StepProgram& program_;
  Index from_ = 0;
  Index to_ = 0;
  Increments drivers_;
};

Var zeros_shaped_as(const Var& x) { return filled(x.value(), x.shape(), 0); }

}  // namespace

Var Field::operator()(double time, const Var& state, const Var& condition) const {
  return function ? function(time, state)
                  : (*this)(filled(state.value(), {state.shape().at(0), 1}, time), state, condition);
}

Var Field::operator()(const Var& time, const Var& state, const Var& condition) const {
  return network ? (*network)(concat({time, state, condition}, 1)) : traced_function(time, state);
}

Trajectory solve_unfused(const Problem& problem) {
  const Index size = problem.state();
  const StepProgram& program = problem.step_program();
  const Increments increments = problem.increments();
  const std::array drivers{unstack(increments.w), unstack(increments.h), unstack(increments.area)};
  const auto driver = [&](int which, Index step) {
    return drivers.at(which).empty() ? Var() : drivers.at(which)[step];
  };
  TapeMachine machine(problem, program);
  StepSlots<Var> slots;
  const Var& state = slots[StepProgram::kState].vector =
      problem.carries_probe ? slice(problem.start, 1, 0, size) : problem.start;
  const Var& probe = slots[StepProgram::kProbe].vector =
      problem.carries_probe ? slice(problem.start, 1, size, 2 * size) : state;
  slots[StepProgram::kLost].vector = slots[StepProgram::kTravel].vector = zeros_shaped_as(state);
  machine.set_step(0, 1, {});
  if (program.carries_evaluation()) slots.back() = machine.evaluate(first_evaluation(program), probe);

  const bool differentiates = std::ranges::any_of(program.ops, &StepOp::differentiated);
  Vars outputs;
  if (problem.saved.front()) outputs.push_back(state);
  for (Index step = 0; step < problem.steps(); ++step) {
    const TapeMark mark;
    machine.set_step(step, step + 1, {driver(0, step), driver(1, step), driver(2, step)});
    slots = run_step(program, machine, slots);
    // A derivative within the step must not keep the tape alive by itself.
    Vars tracked;
    if (differentiates) mark.collect_inputs({state}, tracked);
    if (differentiates && tracked.empty()) slots[StepProgram::kState].vector = state.detached();
    if (problem.saved[step + 1]) outputs.push_back(state);
  }
  const Var& travel = slots[StepProgram::kTravel].vector;
  return {reshape(concat(outputs, 1), {problem.batch(), problem.points(), size}), concat({state, probe}, 1),
          travel.defined() ? sum(travel, 1) : Var(), Route::kUnfused};
}

Vars unfused_adjoint(const Problem& problem, const Var& states, const Var& cotangents, const Vars& wanted) {
  const StepProgram& program = problem.step_program(true);
  TapeMachine machine(problem, program);
  machine.gathered = wanted;
  for (const Var& input : wanted) machine.totals.push_back(zeros_shaped_as(input));
  StepSlots<Var> slots;
  Var& state = slots[StepProgram::kState].vector;
  Var& adjoint = slots[StepProgram::kAdjoint].vector = filled(states.value(), {problem.batch(), problem.state()}, 0);
  const bool to_increments = problem.supplied.w.tracked();
  Vars of_increments(to_increments ? problem.steps() : 0);
  Index point = problem.points();
  const auto visit = [&](Index time) {
    if (!problem.saved[time]) return;
    --point;
    state = flatten(slice(states, 1, point, point + 1));
    adjoint = adjoint + flatten(slice(cotangents, 1, point, point + 1));
  };
  for (Index step = problem.steps(); step-- > 0;) {
    visit(step + 1);
    const Var w = Var::leaf(flatten(problem.part(step, step + 1, problem.start).increments().w).value());
    machine.set_step(step + 1, step, {w});
    if (to_increments) {
      machine.gathered.push_back(w);
      machine.totals.push_back(zeros_shaped_as(w));
    }
    slots = run_step(program, machine, slots);
    state = state.detached();
    adjoint = adjoint.detached();
    if (to_increments) of_increments[step] = machine.totals.back();
    machine.gathered.resize(wanted.size());
    machine.totals.resize(wanted.size());
  }
  visit(0);
  Vars gradients{adjoint};
  if (to_increments) gradients.push_back(reshape(concat(of_increments, 1), problem.supplied.w.shape()));
  gradients.insert(gradients.end(), machine.totals.begin(), machine.totals.end());
  return gradients;
}

}  // namespace fusde
