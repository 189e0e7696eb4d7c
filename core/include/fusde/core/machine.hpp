// What this process may use of the machine.
#pragma once

#include <cstddef>
#include <filesystem>
#include <limits>

namespace fusde {

struct ContainerLimits {
  double cores = std::numeric_limits<double>::infinity();
  double bytes = std::numeric_limits<double>::infinity();
};

/// The tightest limits of this process's control groups and their parents, as the files under `root` give them.
ContainerLimits container_limits(const std::filesystem::path& root = "/");

/// The number of cores that this process may run on, and that its container gives it time for.
int available_cores();

/// The machine's memory, or less if the container or the address space is limited.
std::size_t available_bytes();

}  // namespace fusde
