// Where a command runs: on which device, and beside which other processes.
#include <cstdlib>

#include <fusde/core/error.hpp>
#include <fusde/kernels/devices.hpp>
#ifdef FUSDE_HAS_MPI
#include <fusde/mpi/mpi_team.hpp>
#endif

#include "commands.hpp"

namespace fusde::cli {

DevicePtr DeviceOptions::open() const {
  DevicePtr device = open_device(name);
  return threads && device->name() == "cpu" ? cpu_device(*threads) : device;
}

// Starting MPI takes a while, so a command that no launcher started does without.
TeamPtr DeviceOptions::join_team() const {
  const char* size = std::getenv("OMPI_COMM_WORLD_SIZE");
  if (size == nullptr) size = std::getenv("PMI_SIZE");
#ifdef FUSDE_HAS_MPI
  if (size != nullptr || std::getenv("PMIX_RANK") != nullptr) return mpi_team(name != "cpu");
#else
  require(size == nullptr || std::string_view(size) == "1",
          "this fusde was built without MPI, so each process would do the whole job; rebuild with -DFUSDE_MPI=ON");
#endif
  return nullptr;
}

}  // namespace fusde::cli
