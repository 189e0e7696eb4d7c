#pragma once

#include <array>
#include <optional>
#include <string_view>

#include <fusde/autodiff/mlp.hpp>
#include <fusde/sde/control.hpp>
#include <fusde/sde/solver.hpp>

namespace fusde {

/// `dx = drift dt + diffusion dz`. Both networks take [time, state, condition]. The diffusion's output is a row-major
/// [state, channels] matrix.
struct NeuralFields {
  Mlp drift;
  Mlp diffusion;
};

/// The fused route is one kernel and one tape node for the whole solve. Its unfused twin is made of ordinary tape ops.
enum class Route { kFused, kUnfused };
inline constexpr std::array<std::string_view, 2> kRouteNames{"fused", "unfused"};

struct SolveOptions {
  Solver solver = Solver::kMidpoint;
  Save save = Save::kEveryPoint;
  Var condition;               ///< [batch, conditions], if the fields take one.
  std::optional<Mlp> readout;  ///< Applied to each saved state.
  Clock clock;
  /// The fused route takes float32, up to 16 hidden layers and a constant condition. Anything else goes unfused.
  Route route = Route::kFused;
  /// Reversible Heun throws NumericalError if its two states end further apart than this fraction of their size.
  /// Infinity turns off the check, and with it a wait for the device.
  double reversible_tolerance = 0.25;
};

struct Solution {
  Var values;   ///< [batch, points, size], or [batch, size] for Save::kLastPoint.
  Route route;  ///< The one that ran.
};

/// Takes one step for each step of `times`, from `start`, [batch, state]. Gradients of any order are exact for the
/// discrete solve.
Solution solve(const NeuralFields& fields, const Var& start, const TimeGrid& times, const Control& control,
               const SolveOptions& options = {});

}  // namespace fusde
