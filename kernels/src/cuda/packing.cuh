// Moves parameters from their flat vectors into tiles, and gradients back.
#pragma once

#include "cuda/cuda_backend.cuh"
#include "cuda/solve_plan.cuh"

namespace fusde::FUSDE_CUDA_NAMESPACE {

struct PackedWeights {
  Buffer tiles;
  Buffer offsets;
};

PackedWeights pack_weights(CudaBackend& backend, const SolvePlan& plan, const FusedSolve& solve,
                           const FusedNetwork* readout);

/// Sums the blocks' gradients in order of block.
void unpack_gradients(CudaBackend& backend, const SolvePlan& plan, const FusedSolve& solve, const Slot* partial,
                      int blocks, const SolveGradients& gradients);

}  // namespace fusde::FUSDE_CUDA_NAMESPACE
