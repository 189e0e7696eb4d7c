#pragma once

#include <cstdint>

#include <fusde/core/device.hpp>
#include <fusde/kernels/noise_plan.hpp>

#include "cuda/draw.cuh"

namespace fusde::FUSDE_CUDA_NAMESPACE {

class UploadedNoise {
 public:
  UploadedNoise() = default;
  UploadedNoise(Device& device, const NoisePlan& plan)
      : terms_(Buffer::copy_of<NoiseTerm>(device, plan.terms)),
        first_term_(Buffer::copy_of<Index>(device, plan.first_term)) {}

  NoiseSource source(std::uint64_t first_path, const std::uint64_t* path_offset) const {
    return {terms_.as<NoiseTerm>(), first_term_.as<long long>(), first_path,
            reinterpret_cast<const unsigned long long*>(path_offset)};
  }

 private:
  Buffer terms_;
  Buffer first_term_;
};

}  // namespace fusde::FUSDE_CUDA_NAMESPACE
