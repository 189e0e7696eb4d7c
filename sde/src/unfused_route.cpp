// The twin of the fused kernels: the same schedule, followed with ordinary tape ops.
#include <initializer_list>
#include <utility>

#include <fusde/autodiff/ops.hpp>

#include "routes.hpp"

namespace fusde {
namespace {

// Undefined if every term is.
Var weighted_sum(std::initializer_list<std::pair<double, const Var&>> terms) {
  Var total;
  for (const auto& [weight, term] : terms) {
    if (weight == 0 || !term.defined()) continue;
    total = total.defined() ? combine(1, total, weight, term) : weight == 1 ? term : weight * term;
  }
  return total;
}

// Halving keeps the gradient's cost at n log n, where a slice for each step would pad n times to full size.
void split_steps(const Var& increments, Vars& steps) {
  const Index count = increments.shape()[1];
  if (count == 1) return steps.push_back(increments);
  split_steps(slice(increments, 1, 0, count / 2), steps);
  split_steps(slice(increments, 1, count / 2, count), steps);
}

}  // namespace

Trajectory solve_unfused(const Problem& problem, bool with_ends) {
  const Tensor& like = problem.start.value();
  const Index batch = like.shape()[0];
  const Index size = like.shape()[1];
  const Index channels = problem.fields.diffusion.layout().outputs() / size;
  Var all_increments = problem.increments;
  if (!all_increments.defined()) {
    all_increments = like.empty_like({batch, problem.noise.steps(), channels});
    backend_of(like).draw(problem.noise, problem.first_path, all_increments.value());
  }
  Vars increments;
  split_steps(all_increments, increments);

  Var state = problem.start;
  Var probe = problem.start;
  Var carry;
  Vars outputs;
  if (problem.outputs_start) outputs.push_back(state);
  for (const Evaluation<double>& evaluation : problem.schedule) {
    const Var input = concat({filled(like, {batch, 1}, evaluation.time), probe, problem.condition}, 1);
    const Var drift = problem.fields.drift(input);
    const Var diffusion = reshape(problem.fields.diffusion(input), {batch, size, channels});
    for (int k = 0; k < evaluation.update_count; ++k) {
      const Update<double>& update = evaluation.updates[k];
      const Var noise = reshape(sum(diffusion * increments[update.step], 2), {batch, size});
      if (update.state_drift != 0 || update.state_noise != 0) {
        const Var change = weighted_sum({{1, carry}, {update.state_noise, noise}, {update.state_drift, drift}});
        const Var next = state + change;
        carry = change.detached() - (next.detached() - state.detached());
        state = next;
      }
      probe = weighted_sum({{update.probe_state, state},
                            {update.probe_probe, probe},
                            {update.probe_noise, noise},
                            {update.probe_drift, drift}});
      if (update.output >= 0) outputs.push_back(state);
    }
  }
  Trajectory result{reshape(concat(outputs, 1), {batch, problem.points, size})};
  if (with_ends) result.ends = concat({state.detached(), probe.detached()}, 0).value().view({2, batch, size});
  return result;
}

}  // namespace fusde
