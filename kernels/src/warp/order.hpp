#pragma once

#include <vector>

#include "warp/steps.hpp"

namespace fusde {

/// A phase's steps that have an effect, in the order in which they are to run, with as few barriers among them as can
/// be. They leave by no barrier, so they begin with one if they need it.
std::vector<WarpStep> ordered(std::vector<WarpStep> steps);

}  // namespace fusde
