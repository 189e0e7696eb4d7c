// Prices a call in Heston's model with a fused closed form, and differentiates the price in the model's parameters.
#include <iostream>

#include <fusde/kernels/devices.hpp>
#include <fusde/sde/heston.hpp>
#include <fusde/sde/solve.hpp>

int main() try {
  using namespace fusde;
  const DevicePtr device = cpu_device();
  const auto variable = [&](const std::vector<float>& values) {
    return Var::leaf(Tensor(Array({std::ssize(values)}, values), device));
  };
  const Var parameters = variable({3, 0.04F, 0.3F, -0.7F});  // kappa, theta, xi, rho
  const Var today = variable({0, 0.04F});                    // log price, variance

  BrownianInterval motion(TimeGrid::uniform(0, 1, 253), 2, /*seed=*/1);
  const Solution solution =
      solve(closed_form<Heston>(parameters), broadcast(today, {100'000, 2}), TimeGrid({0, 1}),
            Control::brownian(motion), {.solver = Solver::kEuler, .save = Save::kLastPoint, .step = 1.0 / 252});
  const Var price = mean(relu(exp(slice(solution.values, 1, 0, 1)) - 1));
  const Vars greeks = grad(price, {today, parameters});
  std::cout << "price " << price.value().item() << ", delta " << greeks[0].value().values<float>()[0]
            << ", sensitivities to kappa, theta, xi and rho " << join(greeks[1].value().values<float>()) << '\n';
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
