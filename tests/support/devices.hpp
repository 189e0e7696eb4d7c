#pragma once

#include <string>

#include <gtest/gtest.h>

#include <fusde/autodiff/tape.hpp>
#include <fusde/core/philox.hpp>

namespace fusde {

/// "cpu", "cuda" or "emulated"; null if there is no GPU.
DevicePtr test_device(const std::string& name);

/// Runs each test on the CPU, on the emulated CUDA back end and on a real GPU. Without a GPU the last is skipped, or
/// fails if FUSDE_REQUIRE_GPU is set.
class DeviceTest : public testing::TestWithParam<std::string> {
 protected:
  void SetUp() override;
  const DevicePtr& device() const { return device_; }

  Var tensor(Shape shape, std::vector<double> values, DType dtype = DType::kFloat32) const;
  /// Uniform on [low, high), and the same on every device.
  Var random(Shape shape, Seed seed, DType dtype = DType::kFloat32, double low = -1, double high = 1) const;

 private:
  DevicePtr device_;
};

#define FUSDE_INSTANTIATE_ON_EVERY_DEVICE(Suite)                                \
  INSTANTIATE_TEST_SUITE_P(, Suite, testing::Values("cpu", "emulated", "cuda"), \
                           [](const auto& info) { return info.param; })

// NOLINTBEGIN(bugprone-macro-parentheses): the argument is a class name.
#define FUSDE_ON_EVERY_DEVICE(Suite)  \
  class Suite : public DeviceTest {}; \
  FUSDE_INSTANTIATE_ON_EVERY_DEVICE(Suite)
// NOLINTEND(bugprone-macro-parentheses)

}  // namespace fusde
