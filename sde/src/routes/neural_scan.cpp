#include <fusde/sde/neural_scan.hpp>

#include <utility>

#include <fusde/kernels/backend.hpp>

#include "routes/solve_scan.hpp"
#include "routes/trace_fields.hpp"

namespace fusde {
namespace {

enum NeuralPort { kDriftPort = kSolvePorts, kDiffusionPort, kConditionPort, kNeuralPorts };

const StepProgram& step_of(const NeuralSolve& solve) {
  const Index channels = solve.fields.diffusion.layout().outputs() / solve.fields.drift.layout().outputs();
  return StepProgram::of({solve.solver, Noise::kGeneral, Calculus::kStratonovich, channels});
}

std::shared_ptr<const Scan> scan_of(const NeuralSolve& solve, bool in_place, bool draws_noise) {
  const auto& [drift, diffusion] = solve.fields;
  const StepProgram& step = step_of(solve);
  return solve_scan({.step = &step,
                     .state = static_cast<int>(drift.layout().outputs()),
                     .branches = {{neural_fields(drift, diffusion, {}).branches.front().program, std::vector<bool>(3)}},
                     .choices = {Ids(step.fractions.size())},
                     .start_parts = in_place ? int{kPathRegisters} : 1,
                     .end_parts = in_place ? int{kPathRegisters} : 0,
                     .draws_noise = draws_noise,
                     .readout = solve.readout.layout()});
}

std::vector<Tensor> weights_of(const NeuralSolve& solve) {
  std::vector<Tensor> tensors(kNeuralPorts);
  tensors[kReadoutPort] = solve.readout.parameters().value();
  tensors[kDriftPort] = solve.fields.drift.parameters().value();
  tensors[kDiffusionPort] = solve.fields.diffusion.parameters().value();
  return tensors;
}

std::vector<float> clock_of(const NeuralSolve& solve, const TimeGrid& times) {
  const StepProgram& step = step_of(solve);
  std::vector<float> rows;
  for (Index i = 0; i < times.steps(); ++i) add_clock_row(step, solve.clock, times[i], times[i + 1], rows);
  return rows;
}

std::vector<int> iterations_of(Index steps, bool outputs_start) {
  std::vector<int> iterations{kBeginning, 0};
  int point = 0;
  if (outputs_start) iterations.insert(iterations.end(), {kAtPoint, point++});
  for (int step = 0; step < steps; ++step) iterations.insert(iterations.end(), {kSolvePhases, step, kAtPoint, point++});
  iterations.insert(iterations.end(), {kEnding, 0});
  return iterations;
}

// Its ports are the parameters, the inputs and the registers.
HostScan beginning_of(const Mlp& initial) {
  const auto state = static_cast<int>(initial.layout().outputs());
  ScanProgram program{.ports = {{0},
                                {static_cast<int>(initial.layout().inputs()), true},
                                {int{kPathRegisters} * state, true, Port::Role::kOutput}}};
  const Ids start = initial.layout().apply(program.graph, 0, program.read(1));
  program.phases = {{.effects = {program.graph.write({2}, joined(joined(start, start), Ids(state)))}}};
  return {std::make_shared<const Scan>(std::move(program)), std::array{initial.parameters().value()}};
}

}  // namespace

Tensor NeuralSolve::run(const Tensor& start, bool in_place, const Tensor& condition, const Tensor& increments,
                        NoisePlan noise, const TimeGrid& times, Index count, bool outputs_start) const {
  const Index paths = start.shape()[0];
  std::vector<float> rows = clock_of(*this, times);
  const Shape clock_shape{std::ssize(rows)};
  std::vector<Tensor> tensors = weights_of(*this);
  tensors[kStartPort] = start;
  tensors[kClockPort] = Tensor(Array(clock_shape, std::move(rows)), start.device());
  tensors[kIncrementPort] = increments;
  tensors[kConditionPort] = condition;
  tensors[kOutputPort] = start.empty_like({paths, count + (outputs_start ? 1 : 0), readout.layout().outputs()});
  if (in_place) tensors[kEndPort] = start;
  backend_of(start).scan(*scan_of(*this, in_place, !increments.defined()),
                         {paths, iterations_of(count, outputs_start), {std::move(noise)}}, tensors);
  return tensors[kOutputPort];
}

HostSolver::HostSolver(const Mlp& initial, const NeuralSolve& solve, const TimeGrid& times, bool outputs_start)
    : beginning_(beginning_of(initial)),
      stepping_(scan_of(solve, true, false), weights_of(solve)),
      steps_(times.steps()),
      points_(steps_ + (outputs_start ? 1 : 0)),
      clock_(clock_of(solve, times)),
      all_steps_(iterations_of(steps_, outputs_start)),
      one_step_(iterations_of(1, false)) {}

void HostSolver::start(Index rows, const float* inputs, const float* condition, float* registers, float* outputs) {
  beginning_.run(rows, std::array{0}, std::array<HostScan::Binding, 3>{{{}, {inputs}, {registers}}});
  run(rows, std::array<int, 4>{kBeginning, 0, kAtPoint, 0}, 0, 1, 1, condition, nullptr, registers, outputs);
}

void HostSolver::run(Index rows, const float* condition, const float* increments, float* registers, float* outputs) {
  run(rows, all_steps_, 0, steps_, points_, condition, increments, registers, outputs);
}

void HostSolver::step(Index index, const float* condition, const float* increments, float* registers, float* output) {
  run(1, one_step_, index, 1, 1, condition, increments, registers, output);
}

void HostSolver::run(Index rows, std::span<const int> iterations, Index first_step, Index steps, Index points,
                     const float* condition, const float* increments, float* registers, float* outputs) {
  std::array<HostScan::Binding, kNeuralPorts> ports;
  ports[kStartPort] = ports[kEndPort] = {registers};
  ports[kClockPort] = {&clock_[first_step * (std::ssize(clock_) / steps_)]};
  ports[kIncrementPort] = {increments, steps};
  ports[kConditionPort] = {condition};
  ports[kOutputPort] = {outputs, points};
  stepping_.run(rows, iterations, ports);
}

}  // namespace fusde
