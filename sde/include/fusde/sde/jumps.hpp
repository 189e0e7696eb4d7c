#pragma once

#include <fusde/autodiff/tape.hpp>
#include <fusde/kernels/jumps.hpp>
#include <fusde/sde/time_grid.hpp>

namespace fusde {

/// Increments of Brownian motion plus compound Poisson jumps, for Control::from_increments.
///
/// `laws` is float32 [jumps, kJumpParameters], for the first few channels. `brownian`, [paths, steps, channels + 2
/// jumps], has two extra channels to decide each one's jumps. The result can be differentiated once in `laws`: the
/// gradient of any smooth function of it is unbiased, in the rate too.
Var with_jumps(const Tensor& brownian, const TimeGrid& times, const Var& laws);

}  // namespace fusde
