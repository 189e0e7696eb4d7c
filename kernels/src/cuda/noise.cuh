#pragma once

#include <cstdint>

#include <fusde/kernels/noise_plan.hpp>

#include "cuda/draw.cuh"
#include "cuda/upload.cuh"

namespace fusde::FUSDE_CUDA_NAMESPACE {

/// `source` is whole once the upload has been sent.
inline void add_noise(Upload& upload, NoiseSource& source, const NoisePlan& plan, std::uint64_t first_path,
                      const std::uint64_t* path_offset) {
  source = {nullptr, nullptr, plan.steps(), first_path, reinterpret_cast<const unsigned long long*>(path_offset)};
  upload.add(source.terms, plan.terms);
  upload.add(source.first_term, plan.first_term);
}

}  // namespace fusde::FUSDE_CUDA_NAMESPACE
