// Gradients in bounded memory. The solve is one tape node, whose rules solve a stretch of steps again, differentiate
// that stretch and let it go. Each stretch takes the best route, so with fused fields every pass is a kernel.
#include <algorithm>
#include <cmath>
#include <functional>
#include <memory>
#include <utility>

#include <fusde/autodiff/ops.hpp>
#include <fusde/core/error.hpp>

#include "problem.hpp"

namespace fusde {
namespace {

// The node's inputs. Then come the tracked variables that the fields use and, for the backward node, the cotangents.
enum SweepInput { kFirstState, kDrivers, kCaptured };

constexpr double kReconstructionTolerance = 1e-2;

// Writes `part` into `whole` along the second axis.
void place(const Tensor& whole, Index first, const Var& part) {
  const Index row = whole.count() / whole.shape()[0];
  const Index size = part.value().count() / whole.shape()[0];
  backend_of(whole).copy({whole.shape()[0], 1, size}, whole, {first * (row / whole.shape()[1]), row, 0}, part.value(),
                         {0, size, 0});
}

Var zeros_like(const Var& x) { return filled(x.value(), x.shape(), 0); }

class Segments {
 public:
  Segments(Problem problem, GradientMode mode, Index length)
      : problem_(std::move(problem)), mode_(mode), length_(length) {
    problem_.start = problem_.start.detached();
    problem_.supplied.w = problem_.supplied.w.detached();
    first_points_.push_back(0);
    for (Index k = 0; k < count(); ++k) {
      first_points_.push_back(first_points_.back() + std::count(problem_.saved.begin() + first(k) + 1,
                                                                problem_.saved.begin() + end(k) + 1, true));
    }
  }

  Index count() const { return ceil_div(problem_.steps(), length_); }

  // The outputs after the start. Finds the tracked variables that the fields use.
  Trajectory forward(Vars& captured) {
    Trajectory result{problem_.start.value().empty_like({problem_.batch(), first_points_.back(), problem_.state()})};
    last_state_ = problem_.start;
    for (Index k = 0; k < count(); ++k) {
      if (mode_ == GradientMode::kBackpropagation) checkpoints_.push_back(last_state_);
      const TapeMark mark;
      const Trajectory part = integrate(problem_.part(first(k), end(k), last_state_));
      mark.collect_inputs({part.outputs}, captured);
      place(result.outputs.value(), first_points_[k], slice(part.outputs.detached(), 1, 0, points(k)));
      last_state_ = part.end.detached();
      result.travel = result.travel.defined() ? result.travel + part.travel : part.travel;
      result.route = part.route;
    }
    result.end = last_state_;
    captured_ = captured;
    outputs_ = result.outputs;
    return result;
  }

  // The inputs' gradients for cotangents of the outputs and the end. With `tangents` of the inputs, it gives those
  // gradients' derivatives instead, and then those of the outputs and the end.
  Vars backward(const std::vector<bool>& needed, const Var& cotangent, const Var& of_end,
                const Vars& tangents = {}) const {
    const bool second = !tangents.empty();
    Sweep sweep(*this, needed, tangents);
    Vars moved{second && tangents[kFirstState].defined() ? tangents[kFirstState] : zeros_like(problem_.start)};
    const Tensor output_tangents = second ? cotangent.value().empty_like(cotangent.shape()) : Tensor();
    const bool reversible = mode_ == GradientMode::kReversible;
    sweep.state = problem_.start;
    for (Index k = 0; second && k < count(); ++k) {
      const Piece piece = sweep.piece(k, sweep.state, false);
      const Vars along = jvp({piece.outputs, piece.end}, piece.inputs, sweep.tangents_for(k, moved.back()));
      place(output_tangents, first_points_[k], along[0]);
      sweep.state = piece.end.detached();
      if (reversible) moved.clear();
      moved.push_back(along[1]);
    }

    const Var end_tangent = moved.back();
    Var adjoint = of_end;
    Var adjoint_tangent = zeros_like(problem_.start);
    sweep.state = last_state_;
    for (Index k = count(); k-- > 0;) {
      if (reversible) {
        const Piece undone = sweep.piece(k, sweep.state, true);
        if (second) moved.back() = jvp({undone.end}, undone.inputs, sweep.tangents_for(k, moved.back())).front();
        sweep.state = undone.end.detached();
      }
      const Piece piece = sweep.piece(k, reversible ? sweep.state : checkpoints_[k], false);
      Vars gradients = partial_vjp({piece.outputs, piece.end},
                                   {slice(cotangent, 1, first_points_[k], first_points_[k + 1]), adjoint}, piece.inputs,
                                   second ? Gradient::kDifferentiable : Gradient::kConstant);
      adjoint = gradients.front().detached();
      if (second) {
        Vars weights = sweep.tangents_for(k, reversible ? moved.back() : moved[k]);
        gradients.push_back(piece.end);
        weights.push_back(adjoint_tangent);
        gradients = partial_vjp(gradients, weights, piece.inputs);
        adjoint_tangent = gradients.front();
      }
      sweep.add(first(k), gradients);
    }
    if (reversible) check_reconstruction(sweep.state);
    Vars results = sweep.totals;
    results[kFirstState] = second ? adjoint_tangent : adjoint;
    if (second) results.insert(results.end(), {output_tangents, end_tangent});
    return results;
  }

  Vars continuous_adjoint(const std::vector<bool>& needed, const Var& cotangent) const {
    Problem adjoint = problem_;
    adjoint.solver = adjoint_solver(problem_.equation.noise, problem_.step_program().kind.calculus);
    adjoint.saved.front() = false;
    if (needed[kDrivers]) adjoint.supplied.w = Var::leaf(problem_.supplied.w.value());
    const bool fused = problem_.equation.traced != nullptr;
    Vars inputs = fused ? problem_.equation.traced->inputs() : captured_;
    std::erase_if(inputs, std::not_fn(&Var::tracked));
    const Vars gradients = fused ? fused_adjoint(adjoint, outputs_, cotangent, false)
                                 : unfused_adjoint(adjoint, outputs_, cotangent, inputs);
    Vars totals{pad(gradients[0], 1, 0, problem_.start.shape()[1] - problem_.state()),
                needed[kDrivers] ? gradients[1] : Var()};
    // A variable may be several of the inputs.
    const Vars of_captured = partial_vjp(inputs, {gradients.end() - std::ssize(inputs), gradients.end()}, captured_);
    totals.insert(totals.end(), of_captured.begin(), of_captured.end());
    return totals;
  }

 private:
  struct Piece {
    Vars inputs;
    Var outputs;
    Var end;
  };

  // One pass over the stretches, which differentiates only in the inputs that matter to it.
  struct Sweep {
    Sweep(const Segments& owner, const std::vector<bool>& needed, Vars tangents)
        : owner(owner), tangents(std::move(tangents)), totals(kCaptured + owner.captured_.size()) {
      for (std::size_t i = kDrivers; i < totals.size(); ++i) {
        if (needed[i] || (!this->tangents.empty() && this->tangents[i].defined())) active.push_back(i);
      }
      if (!active.empty() && active.front() == kDrivers) totals[kDrivers] = zeros_like(owner.problem_.supplied.w);
    }

    Vars tangents_for(Index k, const Var& of_start) const {
      Vars result{of_start};
      for (const std::size_t i : active) {
        result.push_back(i == kDrivers && tangents[i].defined() ? slice(tangents[i], 1, owner.first(k), owner.end(k))
                                                                : tangents[i]);
      }
      return result;
    }

    Piece piece(Index k, const Var& from, bool undo) const {
      Problem part = owner.problem_.part(owner.first(k), owner.end(k), Var::leaf(from.value()), undo);
      Var increments;
      if (totals[kDrivers].defined()) {
        increments = Var::leaf(slice(owner.problem_.supplied.w, 1, owner.first(k), owner.end(k)).value());
        std::vector<Index> order(part.steps());
        for (Index i = 0; i < part.steps(); ++i) order[i] = undo ? part.steps() - 1 - i : i;
        part.supplied.w = (undo ? -1 : 1) * take(increments, 1, std::move(order));
      }
      const Trajectory solved = integrate(part);
      Vars inputs{part.start};
      for (const std::size_t i : active) inputs.push_back(i == kDrivers ? increments : owner.captured_[i - kCaptured]);
      return {inputs, slice(solved.outputs, 1, 0, undo ? 0 : owner.points(k)), solved.end};
    }

    void add(Index first_step, const Vars& gradients) {
      for (std::size_t at = 0; at < active.size(); ++at) {
        Var& total = totals[active[at]];
        if (active[at] == kDrivers) {
          place(total.value(), first_step, gradients[at + 1]);
        } else {
          total = total.defined() ? total + gradients[at + 1] : gradients[at + 1];
        }
      }
    }

    const Segments& owner;
    Vars tangents;
    Vars totals;
    std::vector<std::size_t> active;
    Var state;
  };

  Index first(Index k) const { return k * length_; }
  Index end(Index k) const { return std::min(problem_.steps(), (k + 1) * length_); }
  Index points(Index k) const { return first_points_[k + 1] - first_points_[k]; }

  void check_reconstruction(const Var& start) const {
    const double error = norm(start - problem_.start) / std::max(norm(problem_.start), norm(last_state_));
    require<NumericalError>(error <= kReconstructionTolerance || norm(start) == 0,
                            "reversible Heun, run backwards, missed the start by ", 100 * error,
                            "%, so its gradient would be wrong; use backpropagation");
  }

  Problem problem_;
  GradientMode mode_;
  Index length_;
  std::vector<Index> first_points_;
  Vars captured_;
  Vars checkpoints_;
  Var last_state_;
  Var outputs_;
};

// As for the fused solve, the cotangents of the gradients go in as tangents of the inputs.
Vars double_backward(const Segments& segments, GradientMode mode, const RuleContext& context) {
  require(mode != GradientMode::kContinuousAdjoint,
          "the continuous adjoint cannot be differentiated again; use backpropagation or the reversible mode");
  require(std::ranges::none_of(context.inputs, &Var::tracked),
          "a third derivative needs backpropagation within its memory budget");
  return segments.backward(context.needed, context.inputs.end()[-2], context.inputs.back(), context.cotangents);
}

}  // namespace

Trajectory solve_in_segments(Problem problem, GradientMode mode, Index length) {
  const Var start = problem.start;
  const Shape point_shape{problem.batch(), 1, problem.state()};
  const bool outputs_start = problem.saved.front();
  problem.carries_probe = problem.solver == Solver::kReversibleHeun;
  if (problem.carries_probe) problem.start = concat({start, start}, 1);
  Vars inputs{problem.start, problem.supplied.w};
  const auto segments = std::make_shared<Segments>(std::move(problem), mode, length);
  Vars captured;
  Trajectory result = segments->forward(captured);
  inputs.insert(inputs.end(), captured.begin(), captured.end());

  const Vars outputs = record(
      std::move(inputs), std::vector{result.outputs.value(), result.end.value()},
      [segments, mode](const RuleContext& context) {
        const auto given = [&](int i) {
          return context.cotangents[i].defined() ? context.cotangents[i] : zeros_like(context.outputs[i]);
        };
        const Var cotangent = given(0);
        const Var of_end = given(1);
        std::vector<Tensor> gradients;
        for (const Var& gradient : mode == GradientMode::kContinuousAdjoint
                                       ? segments->continuous_adjoint(context.needed, cotangent.detached())
                                       : segments->backward(context.needed, cotangent.detached(), of_end.detached())) {
          gradients.push_back(gradient.value());
        }
        Vars operands = context.inputs;
        operands.insert(operands.end(), {cotangent, of_end});
        return record(std::move(operands), gradients,
                      [segments, mode](const RuleContext& outer) { return double_backward(*segments, mode, outer); });
      });
  result.outputs = outputs[0];
  result.end = mode == GradientMode::kContinuousAdjoint ? result.end : outputs[1];
  if (outputs_start) result.outputs = concat({reshape(start, point_shape), result.outputs}, 1);
  return result;
}

}  // namespace fusde
