#pragma once

#include <fusde/kernels/scan.hpp>

namespace fusde {

/// For each phase, its effects and the new values of those carried vectors that some effect depends on. The other new
/// values are cleared. Nodes that are `given` depend on nothing.
std::vector<Ids> drop_dead_carries(ScanProgram& program, const std::vector<bool>& given = {});

/// The phase, with its Ids translated.
Phase translated(Phase phase, const Ids& translation);

}  // namespace fusde
