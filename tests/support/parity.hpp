#pragma once

#include <fusde/core/safetensors.hpp>
#include <fusde/sde/solve.hpp>

namespace fusde {

/// Computes every `expected.*` tensor of a case from its parameters and inputs; tests/reference/README.md lists them.
/// The metadata holds the `route` and the `device` that ran.
Safetensors compute_parity_case(const Safetensors& input, const DevicePtr& device, Route route, DType dtype);

}  // namespace fusde
