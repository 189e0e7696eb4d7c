// Fits a neural SDE to a grid of call prices that Heston's model made, and takes its deltas from the tape.
#include <cmath>
#include <iomanip>
#include <iostream>
#include <numbers>

#include <fusde/gan/calibrate.hpp>
#include <fusde/kernels/devices.hpp>
#include <fusde/sde/heston.hpp>

namespace {

using namespace fusde;

constexpr double kSpot = 100;
constexpr std::array<Index, 3> kMonths{3, 6, 12};
const std::vector<double> kStrikes{85, 92.5, 100, 107.5, 115};

// For each expiry, the payoff of the option that is out of the money at each strike, and then the price itself. With
// no interest, a put is worth the call less the spot plus the strike, and its payoff is far less noisy.
Var payoffs(const Var& prices) {
  const Var strikes = prices.value().holding({std::ssize(kStrikes)}, kStrikes);
  std::vector<double> sides;
  for (const double strike : kStrikes) sides.push_back(strike < kSpot ? -1 : 1);
  Vars columns;
  for (const Index month : kMonths) {
    const Var price = flatten(slice(prices, 1, month, month + 1));
    columns.insert(columns.end(), {relu((price - strikes) * prices.value().holding(strikes.shape(), sides)), price});
  }
  return concat(columns, 1);
}

double black_scholes(double strike, double years, double volatility) {
  const double side = strike < kSpot ? -1 : 1;
  const double spread = volatility * std::sqrt(years);
  const auto below = [&](double x) { return 0.5 * std::erfc(-side * x / std::numbers::sqrt2); };
  const double distance = std::log(kSpot / strike) / spread;
  return side * (kSpot * below(distance + spread / 2) - strike * below(distance - spread / 2));
}

double implied_volatility(double strike, double years, double price) {
  double low = 0;
  for (int bit = 0; bit < 24; ++bit) {
    const double trial = low + std::ldexp(1, -bit);
    if (black_scholes(strike, years, trial) < price) low = trial;
  }
  return low;
}

std::vector<double> heston_prices(const TimeGrid& months) {
  const Var parameters = Tensor(Array({4}, std::vector{3.0F, 0.04F, 0.45F, -0.7F}), cpu_device());
  BrownianInterval motion(months.refined(1.0 / 360), 2, /*seed=*/1);
  const Var states =
      solve(closed_form<Heston>(parameters), broadcast(parameters.value().holding({2}, {0, 0.04}), {200'000, 2}),
            months, Control::brownian(motion), {.solver = Solver::kEuler, .step = 1.0 / 360})
          .values;
  return mean(payoffs(kSpot * exp(slice(states, 2, 0, 1))), 0).value().values<double>();
}

}  // namespace

int main() try {
  const TimeGrid months = TimeGrid::uniform(0, 1, 13);
  const std::vector<double> market = heston_prices(months);
  std::vector<Target> targets;
  for (const Index month : kMonths) {
    for (const double strike : kStrikes) {
      // Each price may be off by what a fifth of a volatility point is worth.
      const double price = market[targets.size()];
      targets.push_back(
          {price,
           black_scholes(strike, months[month], implied_volatility(strike, months[month], price) + 0.002) - price});
    }
    targets.push_back({kSpot, 0.05});
  }

  Model model = Model::random({{.name = "price", .warp = Warp::kLog, .anchored = true, .scale = 0.2, .start = kSpot}},
                              months, {.width = 32}, /*seed=*/2, open_device("auto"), /*horizon=*/4);
  const std::vector<Fit> fits = calibrate(model, payoffs, targets, {.steps = 1000});

  const Var spot = Var::leaf(model.anchor_mask().value().holding({1}, {kSpot}));
  const Var prices = model.sample_on_device({0, 50'000}, {.seed = 3}, spot);
  double worst = 0;
  std::cout << "months strike  market   model   delta\n" << std::fixed;
  for (std::size_t i = 0; const Index month : kMonths) {
    for (const double strike : kStrikes) {
      const double wanted = 100 * implied_volatility(strike, months[month], targets[i].value);
      const double got = 100 * implied_volatility(strike, months[month], fits[i++].value);
      const Var delta = grad(mean(relu(slice(prices, 1, month, month + 1) - strike)), {spot}).front();
      worst = std::max(worst, std::abs(got - wanted));
      std::cout << std::setw(6) << month << std::setprecision(1) << std::setw(7) << strike << std::setprecision(2)
                << std::setw(8) << wanted << std::setw(8) << got << std::setw(8) << delta.value().item() << '\n';
    }
    ++i;
  }
  std::cout << "The worst error is " << worst << " volatility points\n";
  return worst <= 0.5 ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
