#pragma once

#include <fusde/sde/solve.hpp>

namespace fusde {

inline constexpr Index kMaxSignatureSize = Index{1} << 24;

/// The number of words of length 1 to `depth`; kMaxSignatureSize + 1 if there are more than that limit.
Index signature_size(Index channels, int depth);

/// The signatures of piecewise linear paths, [batch, points, channels], to a depth from 1 to 6. The result is
/// [batch, signature_size]: shorter words first, each length in lexicographic order, without the leading 1.
/// The fused route takes float32 and can be differentiated once; the unfused one any number of times.
Solution signature(const Var& paths, int depth, Route route = Route::kFused);

}  // namespace fusde
