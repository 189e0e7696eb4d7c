#include "workloads.hpp"

namespace fusde {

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
          {"wider", {64, 512, 2, 4, 16, 2, 0, kSoftplus}, 32, {256}},
          {"small", {5, 11, 1, 2, 3, 1, 0, kSoftplus}, 9, {1, 333}},
          {"long", {32, 16, 1, 3, 5, 1, 0, kSoftplus}, 631, {1024}}};
}

Model model_for(const Workload& workload, const DevicePtr& device) {
  const TimeGrid times = TimeGrid::uniform(0, static_cast<double>(workload.points - 1), workload.points);
  const Architecture& sizes = workload.sizes;
  return {{.channels = std::vector<Channel>(sizes.channels),
           .labels = std::vector<std::string>(sizes.conditions),
           .label_shares = std::vector<double>(sizes.conditions, 1)},
          {Networks::random_generator(sizes, 1, device), {times}},
          times.times()};
}

std::set<Index> sampling_batches(const Workload& workload, const Device& device) {
  std::set<Index> batches = workload.batches;
  if (device.name() == "cuda" && workload.route == Route::kFused &&
      (workload.name == "ou" || workload.name == "stocks"))
    batches.insert(131072);
  return batches;
}

void report_work(benchmark::State& state, const Workload& workload, Index batch, int generator_passes,
                 int critic_passes) {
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
  const auto pass = [&](Index control) {
    const Index evaluations = 2 * (workload.points - 1);
    return batch * evaluations * sizes.width *
           (2 * sizes.state + 2 * (sizes.depth - 1) * sizes.width + (1 + control) * sizes.state);
  };
  state.counters["multiply_adds"] =
      static_cast<double>(generator_passes * pass(sizes.noise) + critic_passes * pass(sizes.channels));
}

}  // namespace fusde
