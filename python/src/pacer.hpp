#pragma once

#include <chrono>
#include <string>

#include <fusde/core/device.hpp>

#include "bindings.hpp"

namespace fusde::python {

/// As UserWarnings. It takes the GIL.
void warn(const std::vector<std::string>& notes);

/// Releases the GIL while it lives. Now and then `tick` takes it back, to let Ctrl-C through and to show progress.
/// When it ends, the memory that a large job has left cached is given back.
class Pacer {
 public:
  Pacer(bool show, DevicePtr device);
  Pacer(const Pacer&) = delete;
  Pacer& operator=(const Pacer&) = delete;
  ~Pacer();

  /// `total` is zero if it is not known.
  void tick(std::string_view work, std::int64_t done = 0, std::int64_t total = 0);

 private:
  using Clock = std::chrono::steady_clock;

  bool show_;
  DevicePtr device_;
  bool long_job_ = false;
  Clock::time_point last_ = Clock::now();
  nb::object line_;
  std::optional<ReleasedGil> released_;
};

}  // namespace fusde::python
