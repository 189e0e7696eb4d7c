// The noise behind fusde.torch.BrownianInterval.
#pragma once

#include <memory>
#include <mutex>

#include <fusde/sde/brownian_interval.hpp>

#include "bindings.hpp"

namespace fusde::python {

/// A Brownian Interval that threads may share.
struct SharedMotion {
  BrownianInterval interval;
  std::unique_ptr<std::mutex> mutex = std::make_unique<std::mutex>();
};

void bind_motion(nb::module_& module);

}  // namespace fusde::python
