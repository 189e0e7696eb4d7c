#include <iostream>

#include <benchmark/benchmark.h>

#include <fusde/kernels/devices.hpp>

#include "benchmarks.hpp"

int main(int argc, char** argv) try {
  benchmark::Initialize(&argc, argv);
  if (benchmark::ReportUnrecognizedArguments(argc, argv)) return 1;
  fusde::register_gan_benchmarks(fusde::cpu_device());
  if (const fusde::DevicePtr best = fusde::open_device("auto"); best->name() == "cuda")
    fusde::register_gan_benchmarks(best);
  fusde::register_sampler_benchmarks();
  fusde::register_sde_benchmarks();
  benchmark::RunSpecifiedBenchmarks();
  benchmark::Shutdown();
  return 0;
} catch (const std::exception& error) {
  std::cerr << "fusde_bench: " << error.what() << '\n';
  return 1;
}
