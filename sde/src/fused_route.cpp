// Puts the fused kernels on the tape: the solve is one node, and its backward pass is another.
#include <algorithm>
#include <memory>
#include <utility>

#include <fusde/autodiff/ops.hpp>

#include "routes.hpp"

namespace fusde {
namespace {

using SharedSolve = std::shared_ptr<const FusedSolve>;

// The inputs of both nodes. Only the backward node has the last, and its outputs are the gradients of the others.
enum Input { kDrift, kDiffusion, kStart, kIncrements, kCotangent };

GradientRequest request_for(const RuleContext& context) {
  return {context.needed[kDrift] || context.needed[kDiffusion], context.needed[kIncrements]};
}

std::vector<Tensor> listed(const SolveGradients& gradients) {
  return {gradients.drift, gradients.diffusion, gradients.start, gradients.increments};
}

// Differentiates the backward pass by rebuilding it from tape ops. Fresh nodes stand for the inputs, so that the
// derivatives are partial ones even where one input was computed from another.
Vars differentiate_twin(const FusedSolve& solve, const RuleContext& context, Gradient kind) {
  Vars stand_ins;
  for (const Var& input : context.inputs) {
    if (input.defined())
      stand_ins.push_back(input.tracked() ? reshape(input, input.shape()) : Var::leaf(input.value()));
  }
  const bool has_increments = context.inputs[kIncrements].defined();
  const Problem twin{{Mlp(solve.drift.layout, stand_ins[kDrift]), Mlp(solve.diffusion.layout, stand_ins[kDiffusion])},
                     stand_ins[kStart],
                     solve.condition,
                     has_increments ? stand_ins[kIncrements] : Var(),
                     solve.noise,
                     solve.first_path,
                     solve.schedule,
                     solve.outputs_start,
                     solve.points};
  Vars gradients = vjp({solve_unfused(twin, false).outputs}, {stand_ins.back()},
                       {stand_ins.begin(), stand_ins.end() - 1}, Gradient::kDifferentiable);
  gradients.resize(context.cotangents.size());
  Vars cotangents = vjp(gradients, context.cotangents, stand_ins, kind);
  if (!has_increments) cotangents.insert(cotangents.begin() + kIncrements, Var());
  return cotangents;
}

// The backward pass is the gradient of a scalar, so its Jacobian is symmetric: the cotangents of its outputs can be
// run through it as tangents of its inputs.
Vars double_backward(const FusedSolve& solve, const RuleContext& context) {
  const Vars& u = context.cotangents;
  if (std::ranges::any_of(context.inputs, &Var::tracked)) {
    return differentiate_twin(solve, context, Gradient::kDifferentiable);
  }
  if (u[kDrift].defined() || u[kDiffusion].defined()) return differentiate_twin(solve, context, Gradient::kConstant);

  const SolveTangents tangents{u[kStart].defined() ? u[kStart].value() : filled(solve.start, solve.start.shape(), 0),
                               u[kIncrements].value()};
  const DualResult result =
      backend_of(solve.start).solve_dual(solve, tangents, context.inputs[kCotangent].value(), request_for(context));
  std::vector<Tensor> cotangents = listed(result.gradients);
  cotangents.push_back(result.outputs);
  return {cotangents.begin(), cotangents.end()};
}

Vars backward(const SharedSolve& solve, const Tensor& checkpoints, const RuleContext& context) {
  const Var& cotangent = context.cotangents[0];
  const SolveGradients gradients =
      backend_of(checkpoints).solve_backward(*solve, checkpoints, cotangent.value(), request_for(context));
  Vars inputs = context.inputs;
  inputs.push_back(cotangent);
  return record(std::move(inputs), listed(gradients),
                [solve](const RuleContext& outer) { return double_backward(*solve, outer); });
}

FusedNetwork fused(const Mlp& network) { return {network.layout(), network.parameters().value()}; }

}  // namespace

Trajectory solve_fused(Problem problem, const Mlp* readout, bool with_ends) {
  Vars inputs{problem.fields.drift.parameters(), problem.fields.diffusion.parameters(), problem.start,
              problem.increments};
  const auto solve = std::make_shared<const FusedSolve>(
      FusedSolve{fused(problem.fields.drift), fused(problem.fields.diffusion), problem.start.value(),
                 problem.condition.value(), problem.increments.value(), std::move(problem.noise), problem.first_path,
                 std::move(problem.schedule), problem.outputs_start, problem.points});
  const FusedNetwork fused_readout = readout != nullptr ? fused(*readout) : FusedNetwork();
  const ForwardResult result = backend_of(solve->start)
                                   .solve_forward(*solve, {.readout = readout != nullptr ? &fused_readout : nullptr,
                                                           .checkpoints = std::ranges::any_of(inputs, &Var::tracked),
                                                           .ends = with_ends});
  const Rule rule = [solve, checkpoints = result.checkpoints](const RuleContext& context) {
    return backward(solve, checkpoints, context);
  };
  return {record(std::move(inputs), result.outputs, rule), result.ends};
}

}  // namespace fusde
