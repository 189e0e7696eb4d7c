#pragma once

#include "problem.hpp"

namespace fusde {

/// Two MLPs on [time, state, condition], whatever their size.
TracedFields neural_fields(const Mlp& drift, const Mlp& diffusion, const Var& condition);

/// A field's value as [batch, size]. Throws if it has another shape than the problem needs.
Var checked_field(const Problem& problem, bool diffusion, const Var& value);

}  // namespace fusde
