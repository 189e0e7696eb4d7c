#pragma once

#include <fusde/core/device.hpp>

namespace fusde {

void register_gan_benchmarks(const DevicePtr& device);
void register_sampler_benchmarks();
void register_sde_benchmarks();

}  // namespace fusde
