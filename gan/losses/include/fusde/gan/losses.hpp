#pragma once

#include <array>
#include <string_view>

#include <fusde/gan/networks.hpp>

namespace fusde {

/// Whether a slope is pushed towards norm 1 from both sides, as in the paper, or only from above.
enum class Penalty { kOneSided, kTwoSided };
inline constexpr std::array<std::string_view, 2> kPenaltyNames{"one-sided", "two-sided"};

/// How the critic is kept Lipschitz: by either gradient penalty, or by clipping its weights.
enum class Lipschitz { kOneSided, kTwoSided, kClip };
inline constexpr std::array<std::string_view, 3> kLipschitzNames{"one-sided", "two-sided", "clip"};

/// `fake + mix (real - fake)`, with one `mix` for each path, as a constant.
Var mix_paths(const Var& real, const Var& fake, const Var& mix);

/// The derivative of each path's score in its points, itself differentiable in the critic's parameters.
Var critic_slope(const Critic& critic, const Var& paths, const Var& condition = {},
                 std::span<const Index> lengths = {});

/// The mean over paths of `(|slope| - 1)^2`, with the norm taken over all points and channels.
Var gradient_penalty(const Var& slope, Penalty kind);

/// `mean D(real) - mean D(fake)`, the critic's estimate of the Wasserstein distance. Path i of both has condition i and
/// length i.
Var score_gap(const Critic& critic, const Var& real, const Var& fake, const Var& condition = {},
              std::span<const Index> lengths = {});

}  // namespace fusde
