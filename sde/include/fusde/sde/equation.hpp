#pragma once

#include <concepts>
#include <functional>
#include <memory>
#include <optional>
#include <utility>

#include <fusde/autodiff/mlp.hpp>
#include <fusde/sde/solver.hpp>

namespace fusde {

template <class Function, class Time>
concept FieldOf = std::same_as<std::invoke_result_t<Function, Time, const Var&>, Var>;

/// A drift or a diffusion.
struct Field {
  Field() = default;
  /// An MLP takes [time, state, condition].
  Field(Mlp network) : network(std::move(network)) {}
  /// Any function of the time and the state, [batch, state], made of tape ops. It may capture tracked variables, and it
  /// may be called again for gradients, so what it refers to must live as long as the solution does. To be fused, it is
  /// traced once for each time at which the solver evaluates it.
  template <FieldOf<double> Function>
  Field(Function function) : function(std::move(function)) {}
  /// The same with the time as [batch, 1]. It is traced once, and paths may have times of their own.
  template <class Function>
  requires(!FieldOf<Function, double> && FieldOf<Function, const Var&>) Field(Function function)
      : traced_function(std::move(function)) {}

  /// Only an MLP reads the condition.
  Var operator()(double time, const Var& state, const Var& condition) const;
  /// Not for a function of a double.
  Var operator()(const Var& time, const Var& state, const Var& condition) const;

  std::optional<Mlp> network;
  std::function<Var(double, const Var&)> function;
  std::function<Var(const Var&, const Var&)> traced_function;
};

struct ClosedFormStep {
  float time;
  float length;
  int output;  ///< The point that it ends at, or -1.
};

/// A closed form's kernel, on one range of paths. Pointers that it does not need are null.
struct ClosedFormJob {
  Solver solver;
  SolverTraits traits;
  float clock_rate;
  const ClosedFormStep* schedule;
  Index paths;
  Index steps;
  Index points;
  bool outputs_start;
  const float* parameters;
  const float* start;
  const float* w;
  const float* h;
  const float* area;
  float* outputs;          ///< [paths, points, state]
  float* ends;             ///< [paths, 2, state]: the last probe, and the travel.
  const float* cotangent;  ///< If given, the kernel writes `gradients` instead of outputs.
  float* gradients;        ///< [paths, state + parameters]
};

/// <fusde/sde/closed_form.hpp> makes one.
struct ClosedForm {
  Var parameters;
  Index state;
  Index channels;
  Index task_paths;
  void (*on_cpu)(const ClosedFormJob& job, Index first_path);
  void (*on_gpu)(const ClosedFormJob& job, void* cuda_stream);  ///< Null unless it was compiled as CUDA.
};

struct TracedFields;

/// `dx = drift dt + diffusion dz`.
struct Equation {
  Field drift;
  Field diffusion;
  Noise noise = Noise::kGeneral;
  Calculus calculus = Calculus::kStratonovich;
  std::shared_ptr<const ClosedForm> closed_form;  ///< The same two fields as one kernel.
  std::shared_ptr<const TracedFields> traced;     ///< In place of the two fields, from another framework's tracer.
};

/// The Stratonovich equation of two MLPs, with general noise.
struct NeuralFields {
  Mlp drift;
  Mlp diffusion;

  operator Equation() const { return {drift, diffusion}; }
};

}  // namespace fusde
