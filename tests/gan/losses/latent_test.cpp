#include <cmath>

#include <fusde/autodiff/ops.hpp>
#include <fusde/core/names.hpp>
#include <fusde/gan/evaluate.hpp>
#include <fusde/gan/simulate.hpp>
#include <fusde/gan/trainer.hpp>
#include <fusde/kernels/devices.hpp>
#include <fusde/sde/kl.hpp>

#include "support/checks.hpp"

namespace fusde {
namespace {

// tests/torchsde/make_cases.py has the twin.
TEST(Latent, TheKlMatchesTorchsdesLogqpOnTheSameIncrements) {
  const Safetensors cases = read_safetensors(fixture("torchsde/cases.safetensors"));
  const auto tensor = [&](const std::string& name) { return Var(Tensor(cases.arrays.at(name), cpu_device())); };
  const auto drift = [&](double t, const Var& x) { return tanh(matmul(x, tensor("a"))) + 0.3 * t; };
  const auto prior = [](double /*t*/, const Var& x) { return -0.5 * x; };
  for (const Noise noise : {Noise::kGeneral, Noise::kDiagonal, Noise::kScalar}) {
    const auto diffusion = [&](double t, const Var& x) {
      return noise == Noise::kGeneral ? tanh(matmul(x, tensor("b")) + t) : (1 + t) * sigmoid(x);
    };
    for (const Solver solver : {Solver::kEuler, Solver::kMidpoint}) {
      const std::string name = message("logqp.", name_of(kSolverNames, solver), '.', name_of(kNoiseNames, noise));
      const KlSolution solution = solve_with_kl(
          {drift, diffusion, noise, solver == Solver::kEuler ? Calculus::kIto : Calculus::kStratonovich}, prior,
          tensor("start"), TimeGrid({0, 0.5, 1}), Control::from_increments(tensor("w." + name_of(kNoiseNames, noise))),
          {.solver = solver, .step = 0.125});
      EXPECT_LT(relative_error(solution.kl, tensor(name)), 1e-10) << name;
    }
  }
}

// With a constant gap and diffusion, the KL is T |gap|^2 / (2 g^2), and spare channels only share the work.
TEST(Latent, TheKlAndItsGradientHaveTheirClosedForm) {
  const Var gap = Var::leaf(Tensor(Array({1, 1}, std::vector{3.0}), cpu_device()));
  const auto drift = [&](double /*t*/, const Var& x) { return gap - x; };
  const auto prior = [](double /*t*/, const Var& x) { return -x; };
  for (const Index channels : {1, 4}) {
    const auto diffusion = [&](double /*t*/, const Var& x) { return Var(filled(x.value(), {5, channels}, 2)); };
    BrownianInterval motion(TimeGrid({0, 2}), channels, 1);
    const Var kl =
        mean(solve_with_kl({drift, diffusion, channels == 1 ? Noise::kDiagonal : Noise::kGeneral}, prior,
                           filled(gap.value(), {5, 1}, 1), TimeGrid({0, 2}), Control::brownian(motion), {.step = 0.25})
                 .kl);
    EXPECT_NEAR(mean_of(kl), 2.25 / static_cast<double>(channels), 1e-12);
    EXPECT_NEAR(mean_of(grad(kl, {gap}).front()), 1.5 / static_cast<double>(channels), 1e-12);
  }
}

TEST(Latent, LearnsOuFromTheElboAloneDespiteGaps) {
  const Dataset whole = Dataset::from_array(simulate(Process::kOu, 0, {0, 4096}, 16));
  Dataset data = whole;
  for (std::size_t i = 0; i < data.values.size(); i += 11) data.values[i] = NAN;
  const Model model = train(data, {.loss = Loss::kElbo, .steps = 500}, cpu_device());
  const Assessment assessment = evaluate(model, whole, split_dataset(whole), {.learning_paths = 0});
  EXPECT_LT(assessment.metric("ks").value, 0.1);
  EXPECT_NEAR(assessment.metric("volatility").value / assessment.metric("volatility").real, 1, 0.15);
}

}  // namespace
}  // namespace fusde
