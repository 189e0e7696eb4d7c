#pragma once

#include <cstdint>

#include <fusde/kernels/noise_plan.hpp>

namespace fusde::cpu {

inline constexpr int kMostTilePaths = 64;

struct NoiseView {
  NoiseView(const NoiseTerm* terms, const Index* first_term, Index steps)
      : terms(terms), first_term(first_term), steps(steps) {}
  NoiseView(const NoisePlan& plan) : NoiseView(plan.terms.data(), plan.first_term.data(), plan.steps()) {}

  Index first(Index step) const { return first_term != nullptr ? first_term[step] : step; }

  const NoiseTerm* terms;
  const Index* first_term;  ///< Null for one term a step.
  Index steps;
};

/// Fills `out`, [paths, steps, channels].
void draw_increments(NoiseView plan, std::uint64_t first_path, Index paths, Index channels, float* out);

/// One step's increments as a tile's rows: `out` is [channels, width]. Places past `paths` repeat the last path.
void draw_rows(NoiseView plan, Index step, std::uint64_t first_path, int paths, int width, int channels, float* out);

}  // namespace fusde::cpu
