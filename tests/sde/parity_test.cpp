#include "support/parity.hpp"

#include <map>

#include "support/checks.hpp"
#include "support/devices.hpp"

namespace fusde {
namespace {

FUSDE_ON_EVERY_DEVICE(Parity);

// A gradient is one vector over all its tensors.
std::map<std::string, std::vector<double>> by_row(const Safetensors& content) {
  std::map<std::string, std::vector<double>> rows;
  for (const auto& [name, array] : content.arrays) {
    if (!name.starts_with("expected.")) continue;
    std::ranges::copy(array.values<double>(), std::back_inserter(rows[name.substr(0, name.find('.', 9))]));
  }
  return rows;
}

void expect_parity(const DevicePtr& device, Route route, DType dtype) {
  int cases = 0;
  for (const auto& entry : std::filesystem::directory_iterator(fixture("reference"))) {
    if (entry.path().extension() != ".safetensors") continue;
    SCOPED_TRACE(entry.path().filename());
    const Safetensors input = read_safetensors(entry.path());
    const Safetensors output = compute_parity_case(input, device, route, dtype);
    EXPECT_EQ(output.metadata.at("route"), route == Route::kFused && dtype == DType::kFloat32 ? "fused" : "unfused");
    for (const auto& [name, array] : output.arrays) EXPECT_EQ(array.shape(), input.arrays.at(name).shape()) << name;
    const auto got = by_row(output);
    for (const auto& [name, expected] : by_row(input)) {
      const double tolerance = dtype == DType::kFloat64 ? 1e-6 : name == "expected.samples" ? 1e-4 : 1e-3;
      EXPECT_LE(relative_error(got.at(name), expected), tolerance) << name;
    }
    ++cases;
  }
  EXPECT_EQ(cases, 10);
}

TEST_P(Parity, Fused) { expect_parity(device(), Route::kFused, DType::kFloat32); }
TEST_P(Parity, Unfused) { expect_parity(device(), Route::kUnfused, DType::kFloat32); }
TEST_P(Parity, Float64) { expect_parity(device(), Route::kFused, DType::kFloat64); }

}  // namespace
}  // namespace fusde
