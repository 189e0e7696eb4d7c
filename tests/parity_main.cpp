#include <iostream>
#include <string>

#include <CLI/CLI.hpp>

#include <fusde/kernels/devices.hpp>

#include "emulated_device.hpp"
#include "support/parity.hpp"

int main(int argc, char** argv) try {
  using namespace fusde;
  std::string input;
  std::string output;
  std::string device = "cpu";
  bool unfused = false;
  bool float64 = false;
  CLI::App app("Computes a parity case's expected.* tensors from its parameters and inputs.");
  app.add_option("CASE", input, "A safetensors file, as in tests/reference")->required();
  app.add_option("OUT", output, "The safetensors file to write")->required();
  app.add_option("--device", device)->check(CLI::IsMember({"cpu", "cuda", "cuda-emulated"}))->capture_default_str();
  app.add_flag("--unfused", unfused, "Take the unfused route");
  app.add_flag("--float64", float64, "Compute in float64, which is always unfused");
  CLI11_PARSE(app, argc, argv);

  write_safetensors(
      output, compute_parity_case(
                  read_safetensors(input), device == "cuda-emulated" ? emulated_cuda_device() : open_device(device),
                  unfused ? Route::kUnfused : Route::kFused, float64 ? DType::kFloat64 : DType::kFloat32));
  return 0;
} catch (const std::exception& error) {
  std::cerr << "fusde_parity: " << error.what() << '\n';
  return 1;
}
