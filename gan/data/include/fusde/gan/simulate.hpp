#pragma once

#include <array>
#include <string_view>

#include <fusde/sde/brownian_interval.hpp>

namespace fusde {

/// Processes with known answers, for trying the trainer on. docs/results.md gives their equations.
enum class Process { kOu, kHeston, kOscillator, kDoubleWell, kMerton };
inline constexpr std::array<std::string_view, 5> kProcessNames{"ou", "heston", "oscillator", "double-well", "merton"};

/// Float32, [paths, points, 1]. The horizon is that of 64 points; more or fewer see the same span more or less finely.
Array simulate(Process process, Seed seed, PathRange paths, Index points = 64);

}  // namespace fusde
