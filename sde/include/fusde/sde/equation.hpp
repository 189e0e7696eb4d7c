#pragma once

#include <concepts>
#include <functional>
#include <memory>
#include <optional>
#include <utility>

#include <fusde/autodiff/mlp.hpp>
#include <fusde/sde/solver.hpp>

namespace fusde {

/// A drift or a diffusion.
struct Field {
  /// An MLP takes [time, state, condition].
  Field(Mlp network) : network(std::move(network)) {}
  /// Any function of the time and the state, [batch, state], made of tape ops. It may capture tracked variables, and it
  /// is called again for gradients, so what it refers to must live as long as the solution does.
  template <std::invocable<double, const Var&> Function>
  requires std::same_as<std::invoke_result_t<Function, double, const Var&>, Var> Field(Function function)
      : function(std::move(function)) {}

  /// On the tape. Only an MLP reads the condition.
  Var operator()(double time, const Var& state, const Var& condition) const;

  std::optional<Mlp> network;
  std::function<Var(double, const Var&)> function;
};

/// A closed form's kernel, on one range of paths. Pointers that it does not need are null.
struct ClosedFormJob {
  Solver solver;
  float clock_rate;
  const Evaluation<float>* schedule;
  Index evaluations;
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
  float* last_probe;       ///< [paths, state]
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

/// `dx = drift dt + diffusion dz`.
struct Equation {
  Field drift;
  Field diffusion;
  Noise noise = Noise::kGeneral;
  Calculus calculus = Calculus::kStratonovich;
  std::shared_ptr<const ClosedForm> closed_form;  ///< The same two fields as one kernel.
};

/// The Stratonovich equation of two MLPs, with general noise.
struct NeuralFields {
  Mlp drift;
  Mlp diffusion;

  operator Equation() const { return {drift, diffusion}; }
};

}  // namespace fusde
