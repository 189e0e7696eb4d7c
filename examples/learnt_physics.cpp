// Learns the force that a known model lacks. The drift is a C++ function that adds an MLP to the known term.
#include <iostream>

#include <fusde/autodiff/ops.hpp>
#include <fusde/autodiff/optimizers.hpp>
#include <fusde/kernels/devices.hpp>
#include <fusde/sde/solve.hpp>

int main() try {
  using namespace fusde;
  const DevicePtr device = cpu_device();
  const TimeGrid times = TimeGrid::uniform(0, 2, 21);
  const auto paths = [&](const Field& drift, Seed seed) {
    const auto diffusion = [](double /*t*/, const Var& x) { return 0.3 * sigmoid(x); };
    BrownianInterval motion(times, 1, seed);
    return solve({drift, diffusion, Noise::kDiagonal, Calculus::kIto}, standard_normal(~seed, {0, 64}, 1, device),
                 times, Control::brownian(motion), {Solver::kMilstein})
        .values;
  };
  const auto truth = [](double /*t*/, const Var& x) { return 2 * tanh(x) - x; };
  const Mlp missing = Mlp::random({{1, 16, 1}, Activation::kTanh}, /*seed=*/1, device);
  const auto model = [&](double /*t*/, const Var& x) { return missing(x) - x; };

  Optimizer optimizer({missing.parameters()}, Adam{.learning_rate = 0.02});
  for (Seed step = 0; step < 300; ++step) optimizer.minimize(mean(square(paths(model, step) - paths(truth, step))));

  const double force = missing(Tensor(Array({1}, std::vector{1.0F}), device)).value().item();
  std::cout << "the learnt force at x = 1 is " << force << ", and the true one is " << 2 * std::tanh(1) << '\n';
  return std::abs(force - 2 * std::tanh(1)) < 0.05 ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
