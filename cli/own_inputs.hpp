#pragma once

#include "commands.hpp"

namespace fusde::cli {

/// Throws FileError if the command would write over a file that it reads, under any name.
void protect_inputs(const Command& command);

}  // namespace fusde::cli
