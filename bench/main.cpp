#include <cstdlib>
#include <iostream>

#include <benchmark/benchmark.h>

#include <fusde/kernels/devices.hpp>

#include "benchmarks.hpp"

int main(int argc, char** argv) try {
  benchmark::Initialize(&argc, argv);
  if (benchmark::ReportUnrecognizedArguments(argc, argv)) return 1;
  if (std::getenv("FUSDE_BENCH_AVX2") != nullptr) fusde::use_avx2_at_most();
  fusde::register_gan_benchmarks(fusde::cpu_device(), "cpu");
  fusde::register_gan_benchmarks(fusde::cpu_device(1), "one-thread");
  if (const fusde::DevicePtr best = fusde::open_device("auto"); best->name() == "cuda") {
    fusde::register_gan_benchmarks(best, "cuda");
    for (const int warps : {1, 2, 4})
      fusde::register_gan_benchmarks(fusde::cuda_device({.most_warps = warps}), "cuda-warps-" + std::to_string(warps));
    fusde::register_gan_benchmarks(fusde::cuda_device({.share_weights = false}), "cuda-cached-weights");
    fusde::register_gan_benchmarks(fusde::cuda_device({.coarse_sampling = true}), "cuda-coarse");
    fusde::register_gan_benchmarks(best, "cuda-cublas", fusde::Route::kUnfused);
  }
  fusde::register_model_benchmarks();

  fusde::register_sampler_benchmarks();
  fusde::register_sde_benchmarks();
  benchmark::RunSpecifiedBenchmarks();
  benchmark::Shutdown();
  return 0;
} catch (const std::exception& error) {
  std::cerr << "fusde_bench: " << error.what() << '\n';
  return 1;
}
