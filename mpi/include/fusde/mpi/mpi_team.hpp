#pragma once

#include <fusde/autodiff/team.hpp>

namespace fusde {

/// All the processes of an MPI job. It starts MPI if the caller has not, and then also ends it.
///
/// With `use_gpus`, the processes on a machine take its GPUs in turn, so call this before `cuda_device`. Tensors pass
/// between GPUs by NCCL if the build has it and every process has a GPU to itself, and otherwise through the host.
TeamPtr mpi_team(bool use_gpus = true);

}  // namespace fusde
