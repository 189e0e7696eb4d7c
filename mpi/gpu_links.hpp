#pragma once

#include <mpi.h>

#include <fusde/autodiff/team.hpp>
#include <fusde/core/error.hpp>

namespace fusde {

inline void check_mpi(int status, const char* action) {
  require<DeviceError>(status == MPI_SUCCESS, "MPI could not ", action, ": error ", status);
}

/// Chooses this process's GPU. Returns a team for tensors on the GPUs, or null if they must go through the host.
TeamPtr link_gpus(MPI_Comm world, const Team& hosts);

}  // namespace fusde
