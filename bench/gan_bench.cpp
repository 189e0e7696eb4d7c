// Times OP/WORKLOAD/DEVICE/BATCH through the public API, in wall time. docs/performance.md defines the operations.
#include <fusde/autodiff/ops.hpp>
#include <fusde/core/error.hpp>
#include <fusde/gan/losses.hpp>
#include <fusde/gan/trainer.hpp>

#include "benchmarks.hpp"
#include "workloads.hpp"

namespace fusde {
namespace {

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

struct Operation {
  const char* name;
  Vars (Operations::*run)(Seed) const;
  // A backward pass is worth one pass for the inputs' gradient and one for the weights'. The penalty is worth six.
  int generator_passes;
  int critic_passes;
};

void time_until_done(benchmark::State& state, const DevicePtr& device, const std::function<void()>& work) {
  const auto run = [&] {
    work();
    device->synchronize();
  };
  run();  // fills the memory pool
  device->pool().reset_peak();
  while (state.KeepRunning()) run();
  state.counters["peak_MiB"] = static_cast<double>(device->pool().usage().peak_bytes) / (1 << 20);
}

void time_operation(benchmark::State& state, const Operation& operation, const Workload& workload, Index batch,
                    const DevicePtr& device) {
  const Operations operations(workload, batch, device);
  Seed seed = 0;
  time_until_done(state, device, [&] { (operations.*operation.run)(seed++); });
  report_work(state, workload, batch, operation.generator_passes, operation.critic_passes);
}

// The paper's recipe with one critic step, so that it holds one of each of the other two steps.
void time_train_step(benchmark::State& state, const Workload& workload, Index batch, const DevicePtr& device) {
  constexpr Index kPaths = 512;
  const Architecture& sizes = workload.sizes;
  Dataset data = Dataset::from_array(standard_normal(3, {0, kPaths}, workload.points * sizes.channels, device)
                                         .view({kPaths, workload.points, sizes.channels})
                                         .to_array());
  for (Index label = 0; label < sizes.conditions; ++label) data.label_names.push_back(message(label));
  for (Index path = 0; sizes.conditions > 0 && path < kPaths; ++path) data.labels.push_back(path % sizes.conditions);
  TrainSettings settings = preset("stocks");
  settings.state = sizes.state;
  settings.width = sizes.width;
  settings.depth = sizes.depth;
  settings.noise = sizes.noise;
  settings.initial_noise = sizes.initial_noise;
  settings.steps = 1'000'000;
  settings.batch = batch;
  settings.critic_steps = 1;
  settings.critic_epochs = 0;
  Trainer trainer(data, split_dataset(data), settings, device);
  time_until_done(state, device, [&] { trainer.step(); });
}

}  // namespace

void register_gan_benchmarks(const DevicePtr& device, const std::string& device_name, Route route) {
  benchmark::AddCustomContext(device_name, device->description());
  for (const Operation operation : {Operation{"sample", &Operations::sample, 1, 0},
                                    {"solve", &Operations::solve_only, 1, 0},
                                    {"generator_step", &Operations::generator_step, 3, 2},
                                    {"critic_step", &Operations::critic_step, 1, 12}}) {
    for (Workload workload : workloads()) {
      workload.route = route;
      for (const Index batch :
           operation.run == &Operations::sample ? sampling_batches(workload, *device) : workload.batches) {
        const std::string title = message(operation.name, '/', workload.name, '/', device_name, '/', batch);
        benchmark::RegisterBenchmark(title.c_str(), time_operation, operation, workload, batch, device)
            ->Unit(benchmark::kMillisecond);
      }
    }
  }
  if (route != Route::kFused) return;
  for (const Workload& workload : workloads()) {
    for (const Index batch : workload.batches) {
      if (batch == 1) continue;  // Training needs two paths.
      const std::string title = message("train_step/", workload.name, '/', device_name, '/', batch);
      benchmark::RegisterBenchmark(title.c_str(), time_train_step, workload, batch, device)
          ->Unit(benchmark::kMillisecond);
    }
  }
}

}  // namespace fusde
