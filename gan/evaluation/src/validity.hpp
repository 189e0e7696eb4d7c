// Samples that could not be real at all.
#pragma once

#include "checks.hpp"

namespace fusde {

/// One `invalid_samples` for each rule that a generated path breaks, or one that passes.
void add_validity_checks(const Description& description, const Dataset& real, const Dataset& generated,
                         const Units& units, Checks& checks);

}  // namespace fusde
