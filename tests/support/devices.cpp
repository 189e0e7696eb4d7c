#include "support/devices.hpp"

#include <cstdlib>
#include <utility>

#include <fusde/core/error.hpp>
#include <fusde/kernels/devices.hpp>

#include "emulated_device.hpp"

namespace fusde {

DevicePtr test_device(const std::string& name) try {
  return name == "emulated" ? emulated_cuda_device() : open_device(name);
} catch (const DeviceError&) {
  return nullptr;
}

void DeviceTest::SetUp() {
  device_ = test_device(GetParam());
  if (device_ != nullptr) return;
  ASSERT_EQ(std::getenv("FUSDE_REQUIRE_GPU"), nullptr) << "there is no usable GPU";
  GTEST_SKIP() << "there is no usable GPU";
}

Var DeviceTest::tensor(Shape shape, std::vector<double> values, DType dtype) const {
  return Tensor(Array(std::move(shape), std::move(values)).as(dtype), device_);
}

Var DeviceTest::random(Shape shape, Seed seed, DType dtype, double low, double high) const {
  std::vector<double> values(shape.count());
  for (std::size_t i = 0; i < values.size(); ++i) values[i] = low + (high - low) * uniform_draw(seed, i);
  return tensor(std::move(shape), std::move(values), dtype);
}

}  // namespace fusde
