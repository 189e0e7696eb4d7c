#pragma once

#include <array>
#include <vector>

#include <fusde/sde/step_program.hpp>

namespace fusde {

/// What a step's op gives: a vector, or an evaluation of the fields. An empty Vector is zero.
template <class Vector>
struct StepValue {
  Vector vector;  ///< Of an evaluation, its state.
  Vector drift;
  Vector diffusion;
  int stage = 0;
};

template <class Vector>
using StepSlots = std::array<StepValue<Vector>, StepProgram::kSlots>;

/// Takes one step with a machine's ops, of which StepOp::Kind has the meanings.
template <class Machine, class Vector>
StepSlots<Vector> run_step(const StepProgram& program, Machine& machine, const StepSlots<Vector>& slots) {
  using Kind = StepOp::Kind;
  std::vector<StepValue<Vector>> values;
  values.reserve(program.ops.size());
  const StepValue<Vector> nothing;
  const auto at = [&](int op) -> const StepValue<Vector>& { return op == kAbsent ? nothing : values[op]; };
  const auto vector_of = [&](const StepOp& op) -> Vector {
    const Vector& a = at(op.a).vector;
    const Vector& b = at(op.b).vector;
    switch (op.kind) {
      case Kind::kDrift: return at(op.a).drift;
      case Kind::kApply: return machine.apply(at(op.a), b);
      case Kind::kAdd: return machine.add(a, op.weight, b);
      case Kind::kShift: return machine.shift(a, op.weight);
      case Kind::kMultiply: return machine.map(MapOp::kMultiply, a, b);
      case Kind::kConstant: return machine.constant(a);
      case Kind::kLost: return machine.map(MapOp::kLost, machine.constant(a), machine.constant(b));
      case Kind::kAlong: return machine.along(a, b, at(op.c).vector);
      case Kind::kAgainst:
      case Kind::kGather: return machine.against(a, b, at(op.c).vector, op.kind == Kind::kGather);
      default: return machine.control(op.kind, op.index);
    }
  };
  for (const StepOp& op : program.ops) {
    values.push_back(op.kind == Kind::kCarried    ? slots.at(op.index)
                     : op.kind == Kind::kEvaluate ? machine.evaluate(op, at(op.a).vector)
                                                  : StepValue<Vector>{vector_of(op)});
  }
  StepSlots<Vector> next;
  for (std::size_t slot = 0; slot < next.size(); ++slot) next.at(slot) = at(program.next.at(slot));
  return next;
}

/// The evaluation with which a solve begins, if its steps carry one.
inline StepOp first_evaluation(const StepProgram& program) {
  return {.kind = StepOp::Kind::kEvaluate, .wants_drift = true, .wants_diffusion = program.kind.channels > 0};
}

}  // namespace fusde
