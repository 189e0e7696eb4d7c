#pragma once

#include <fusde/autodiff/tape.hpp>
#include <fusde/sde/time_grid.hpp>

namespace fusde {

/// The deepest signature, up to `depth`, of paths with this many channels that has at most `max_size` features.
int affordable_depth(Index channels, int depth, Index max_size);

/// Signatures of the paths with time, mapped to [0, 1], as a first channel and zero as a first point. Without those,
/// one channel would show only its total increment.
Var signature_features(const Var& paths, const TimeGrid& times, int depth);

/// The unbiased estimate of the squared distance between the means of two sets of features, [paths, features]. It can
/// be negative.
Var squared_mmd(const Var& a, const Var& b);

}  // namespace fusde
