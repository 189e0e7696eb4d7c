#pragma once

#include <fusde/sde/solve.hpp>

#include "bindings.hpp"

namespace fusde::python {

/// By Python's names.
struct SolveMethod {
  SolveMethod(std::string_view solver, std::string_view noise, std::string_view calculus, std::string_view gradients);

  Solver solver;
  Noise noise;
  Calculus calculus;
  GradientMode gradients;
};

}  // namespace fusde::python
