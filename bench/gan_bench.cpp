// Times OP/WORKLOAD/DEVICE/BATCH through the public API, in wall time. docs/performance.md defines the operations.

#include <algorithm>
#include <chrono>
#include <set>
#include <string>
#include <vector>

#include <benchmark/benchmark.h>

#include <fusde/autodiff/ops.hpp>
#include <fusde/core/error.hpp>
#include <fusde/gan/gpu_sampler.hpp>
#include <fusde/gan/losses.hpp>
#include <fusde/gan/sampler.hpp>
#include <fusde/kernels/devices.hpp>

#include "benchmarks.hpp"

namespace fusde {
namespace {

struct Workload {
  std::string name;
  Architecture sizes;
  Index points;
  std::set<Index> batches;
  Route route = Route::kFused;
};

// The first four are the models of Kidger et al. (2021), appendix C. Nothing was tuned for the others; `long` is `ou`
// with ten times the steps.
std::vector<Workload> workloads() {
  constexpr Activation kSoftplus = Activation::kSoftplus;
  return {{"ou", {32, 16, 1, 3, 5, 1, 0, kSoftplus}, 64, {1, 256, 1024, 10240}},
          {"stocks", {96, 64, 2, 3, 40, 2, 0, kSoftplus}, 100, {1, 256, 2048}},
          {"weights", {96, 64, 2, 3, 40, 1, 0, kSoftplus}, 100, {1, 256, 4096}},
          {"air", {96, 64, 2, 10, 40, 6, 12, kSoftplus}, 24, {1, 256, 1024}},
          {"odd", {50, 100, 3, 7, 9, 3, 5, kSoftplus}, 37, {777}},
          {"wide", {64, 256, 2, 4, 16, 2, 0, kSoftplus}, 32, {256}},
          {"small", {5, 11, 1, 2, 3, 1, 0, kSoftplus}, 9, {1, 333}},
          {"long", {32, 16, 1, 3, 5, 1, 0, kSoftplus}, 631, {1024}}};
}

Model model_for(const Workload& workload, const DevicePtr& device) {
  const TimeGrid times = TimeGrid::uniform(0, static_cast<double>(workload.points - 1), workload.points);
  const Architecture& sizes = workload.sizes;
  return {{Networks::random_generator(sizes, 1, device), {times}},
          std::vector<ChannelScaling>(sizes.channels),
          times.times(),
          std::vector<std::string>(sizes.conditions),
          std::vector<double>(sizes.conditions, 1)};
}

class Operations {
 public:
  Operations(const Workload& workload, Index batch, const DevicePtr& device)
      : batch_(batch),
        generator_{Networks::random_generator(workload.sizes, 1, device),
                   {TimeGrid::uniform(0, static_cast<double>(workload.points - 1), workload.points),
                    {},
                    Solver::kMidpoint,
                    workload.route}},
        sampler_(generator_.detached()),
        critic_{Networks::random_critic(workload.sizes, 2, device), generator_.stepping},
        real_(standard_normal(3, {0, batch}, workload.points * workload.sizes.channels, device)
                  .view({batch, workload.points, workload.sizes.channels})),
        start_(standard_normal(4, {0, batch}, workload.sizes.state, device)) {
    const Index labels = workload.sizes.conditions;
    if (labels == 0) return;
    std::vector<Index> cycle(batch);
    for (Index path = 0; path < batch; ++path) cycle[path] = path % labels;
    condition_ = one_hot(cycle, labels, device);
  }

  Vars sample(Seed seed) const { return {sampler_.sample(seed, {0, batch_}, condition_).values}; }

  Vars solve_only(Seed seed) const {
    BrownianInterval motion(sampler_.stepping.times, sampler_.networks.control_channels(), seed);
    return {solve(sampler_.networks.fields, start_, sampler_.stepping.times, Control::brownian(motion),
                  {.condition = condition_, .route = sampler_.stepping.route})
                .values};
  }

  Vars generator_step(Seed seed) const {
    const Var fake = generator_.sample(seed, {0, batch_}, condition_).values;
    return grad(mean(critic_(fake, condition_).values), generator_.networks.parameters());
  }

  Vars critic_step(Seed seed) const {
    const Var fake = sample(seed).front();
    std::vector<float> mix(batch_);
    for (Index path = 0; path < batch_; ++path) mix[path] = static_cast<float>(uniform_draw(~seed, path));
    const Var mixed = mix_paths(real_, fake, Tensor(Array({batch_}, std::move(mix)), critic_.networks.device()));
    const Var penalty = gradient_penalty(critic_slope(critic_, mixed, condition_), Penalty::kTwoSided);
    return grad(10 * penalty - score_gap(critic_, real_, fake, condition_), critic_.networks.parameters());
  }

 private:
  Index batch_;
  Generator generator_;
  Generator sampler_;
  Critic critic_;
  Var real_;
  Var start_;
  Var condition_;
};

using Operation = Vars (Operations::*)(Seed) const;

void time_operation(benchmark::State& state, Operation operation, const Workload& workload, Index batch,
                    const DevicePtr& device) {
  const Operations operations(workload, batch, device);
  Seed seed = 0;
  const auto run = [&] {
    const Vars results = (operations.*operation)(seed++);
    device->synchronize();
  };
  run();  // fills the memory pool
  while (state.KeepRunning()) run();
  // For compare.py, which gives the peers the same sizes.
  const Architecture& sizes = workload.sizes;
  for (const auto& [name, size] : {std::pair{"state", sizes.state},
                                   {"width", sizes.width},
                                   {"depth", sizes.depth},
                                   {"noise", sizes.noise},
                                   {"initial_noise", sizes.initial_noise},
                                   {"channels", sizes.channels},
                                   {"labels", sizes.conditions},
                                   {"points", workload.points},
                                   {"batch", batch}}) {
    state.counters[name] = static_cast<double>(size);
  }
}

// The GpuSampler's recorded launches, which leave out packing on the host and every upload.
void time_replay(benchmark::State& state, const Workload& workload, Index batch, const DevicePtr& device) {
  const GpuSampler sampler(model_for(workload, device), batch);
  const Tensor out({batch, workload.points, workload.sizes.channels}, DType::kFloat32, device);
  while (state.KeepRunning()) {
    sampler.sample(out.data<float>(), device->stream());
    device->synchronize();
  }
}

// Percentiles of the Sampler's time, on one core, for one whole path or for one step.
void time_sampler(benchmark::State& state, const Workload& workload, bool whole_path) {
  Sampler sampler(model_for(workload, cpu_device()));
  std::vector<float> values(sampler.channels() * (whole_path ? sampler.points() : 1));
  PathState path = sampler.make_state();
  std::vector<double> microseconds;
  for (std::uint64_t index = 0; state.KeepRunning(); ++index) {
    if (!whole_path && index % sampler.steps() == 0) sampler.begin({.first_path = index}, path, values);
    const auto start = std::chrono::steady_clock::now();
    if (whole_path) {
      sampler.sample({.first_path = index}, values);
    } else {
      sampler.step(path, values);
    }
    microseconds.push_back(std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - start).count());
  }
  std::ranges::sort(microseconds);
  for (const auto& [name, per_mille] : {std::pair{"p50_us", 500}, {"p99_us", 990}, {"p99.9_us", 999}}) {
    state.counters[name] = microseconds[microseconds.size() * per_mille / 1000];
  }
}

}  // namespace

void register_sampler_benchmarks() {
  for (const Workload& workload : workloads()) {
    for (const bool whole_path : {true, false}) {
      const std::string title = message("sampler/", workload.name, whole_path ? "/path" : "/step");
      benchmark::RegisterBenchmark(title.c_str(), time_sampler, workload, whole_path)
          ->Iterations(whole_path ? 5000 : 100'000)
          ->Unit(benchmark::kMicrosecond);
    }
  }
}

void register_gan_benchmarks(const DevicePtr& device, const std::string& device_name, Route route) {
  benchmark::AddCustomContext(device_name, device->description());
  for (const auto& [name, operation] : {std::pair<const char*, Operation>{"sample", &Operations::sample},
                                        {"solve", &Operations::solve_only},
                                        {"generator_step", &Operations::generator_step},
                                        {"critic_step", &Operations::critic_step}}) {
    for (Workload workload : workloads()) {
      workload.route = route;
      const bool huge = operation == &Operations::sample && route == Route::kFused && device->name() == "cuda";
      if (huge && (workload.name == "ou" || workload.name == "stocks")) workload.batches.insert(131072);
      for (const Index batch : workload.batches) {
        const std::string title = message(name, '/', workload.name, '/', device_name, '/', batch);
        benchmark::RegisterBenchmark(title.c_str(), time_operation, operation, workload, batch, device)
            ->Unit(benchmark::kMillisecond);
        if (huge)
          benchmark::RegisterBenchmark(("replayed_" + title).c_str(), time_replay, workload, batch, device)
              ->Unit(benchmark::kMillisecond);
      }
    }
  }
}

}  // namespace fusde
