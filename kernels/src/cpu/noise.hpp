#pragma once

#include <cstdint>

#include <fusde/kernels/noise_plan.hpp>

namespace fusde::cpu {

/// Fills `out`, [paths, steps, channels].
void draw_increments(const NoisePlan& plan, std::uint64_t first_path, Index paths, Index channels, float* out);

}  // namespace fusde::cpu
