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
  fusde::DevicePtr gpu;
  if (fusde::open_device("auto")->name() == "cuda") {
    const auto with = [](fusde::GpuOptions options) {
      options.specialise = fusde::Specialise::kAtOnce;
      return fusde::cuda_device(options);
    };
    gpu = with({});
    fusde::register_gan_benchmarks(gpu, "cuda");
    fusde::register_gan_benchmarks(gpu, "cuda-cublas", fusde::Route::kUnfused);
    fusde::register_gan_benchmarks(fusde::cuda_device({.specialise = fusde::Specialise::kNever}), "cuda-interpreted");
    for (const auto& [name, options] : {std::pair{"cuda-warps-4", fusde::GpuOptions{.most_warps = 4}},
                                        {"cuda-warps-12", {.most_warps = 12}},
                                        {"cuda-warps-16", {.most_warps = 16}},
                                        {"cuda-cached-weights", {.share_weights = false}},
                                        {"cuda-coarse", {.coarse_sampling = true}}})
      fusde::register_gan_benchmarks(with(options), name);
  }
  fusde::register_model_benchmarks(gpu);
  fusde::register_sampler_benchmarks(gpu);
  fusde::register_sde_benchmarks();
  benchmark::RunSpecifiedBenchmarks();
  benchmark::Shutdown();
  return 0;
} catch (const std::exception& error) {
  std::cerr << "fusde_bench: " << error.what() << '\n';
  return 1;
}
