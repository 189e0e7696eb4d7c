#pragma once

#include <array>
#include <string_view>
#include <vector>

#include <fusde/kernels/schedule.hpp>
#include <fusde/sde/time_grid.hpp>

namespace fusde {

/// Euler converges to the Ito solution, and the others to the Stratonovich one.
enum class Solver { kEuler, kMidpoint, kHeun, kEulerHeun, kReversibleHeun };
inline constexpr std::array<std::string_view, 5> kSolverNames{"euler", "midpoint", "heun", "euler_heun",
                                                              "reversible_heun"};

enum class Save { kEveryPoint, kLastPoint };

/// The solver's evaluations over a grid: the one statement of its formula, which every route and device follows.
std::vector<Evaluation<double>> make_schedule(Solver solver, const TimeGrid& grid, Clock clock, Save save);

}  // namespace fusde
