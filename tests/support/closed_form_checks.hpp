// Compiled both as C++ and as CUDA.
#pragma once

#include <fusde/kernels/devices.hpp>
#include <fusde/sde/closed_form.hpp>
#include <fusde/sde/solve.hpp>

#include "support/checks.hpp"

namespace fusde {

/// Uses every operation that a closed form may.
template <Noise kKind>
struct TestForm {
  static constexpr int kState = 2;
  static constexpr int kChannels = kKind == Noise::kScalar ? 1 : 2;
  static constexpr int kParameters = 2;
  static constexpr Noise kNoise = kKind;
  static constexpr Calculus kCalculus = kKind == Noise::kGeneral ? Calculus::kStratonovich : Calculus::kIto;

  template <class T>
  static constexpr std::array<T, 2> drift(const T& t, const std::array<T, 2>& x, const std::array<T, 2>& p) {
    using namespace closed;
    return {p[0] * tanh(x[1]) - t, log(2.0F + abs(x[0])) / exp(p[1]) - relu(x[1])};
  }

  template <class T>
  static constexpr auto diffusion(const T& t, const std::array<T, 2>& x, const std::array<T, 2>& p) {
    using namespace closed;
    if constexpr (kKind == Noise::kGeneral) {
      return std::array<T, 4>{p[1] * tanh(x[1]), 0.2F, 0.0F, 0.3F * sqrt(1.0F + x[0] * x[0])};
    } else if constexpr (kKind == Noise::kAdditive) {
      return std::array<T, 4>{p[1] * t, 0.2F, 0.0F, -p[0]};
    } else {
      return std::array<T, 2>{p[1] * tanh(x[0]), 0.3F * sqrt(1.0F + t + x[1] * x[1])};
    }
  }
};

/// Compares the fused route on `device` with the tape in float64, for each solver given.
inline void expect_closed_form_matches_twin(Equation (*make)(const Var&), const DevicePtr& device,
                                            const std::vector<Solver>& solvers) {
  for (const Solver solver : solvers) {
    const auto run = [&](const DevicePtr& on, DType dtype) {
      const Vars inputs{Var::leaf(standard_normal(1, {0, 21}, 2, on, dtype)),
                        Var::leaf(Tensor(Array({2}, std::vector{0.5, 0.25}).as(dtype), on))};
      const Equation equation = make(inputs[1]);
      BrownianInterval motion(TimeGrid({0, 1}), equation.closed_form->channels, 2, {LevyArea::kFoster});
      const Solution solution = solve(equation, inputs[0], TimeGrid({0, 0.3, 1}), Control::brownian(motion, 5),
                                      {.solver = solver, .step = 0.1});
      EXPECT_EQ(solution.route == Route::kFused, dtype == DType::kFloat32);
      const Var loss = sum(square(solution.values));
      Vars results = grad(loss, inputs);
      results.push_back(solution.values);
      results.push_back(grad(sum(square(grad(loss, inputs, Gradient::kDifferentiable)[0])), inputs)[1]);
      return results;
    };
    const Vars got = run(device, DType::kFloat32);
    const Vars expected = run(cpu_device(), DType::kFloat64);
    for (std::size_t i = 0; i < got.size(); ++i)
      EXPECT_LT(relative_error(got[i], expected[i]), 1e-5) << traits_of(solver).name << ' ' << i;
  }
}

template <class Real>
void expect_closed_forms_match_twins(const DevicePtr& device) {
  expect_closed_form_matches_twin(
      closed_form<TestForm<Noise::kGeneral>, Real>, device,
      {Solver::kMidpoint, Solver::kHeun, Solver::kEulerHeun, Solver::kReversibleHeun, Solver::kLogOde});
  expect_closed_form_matches_twin(closed_form<TestForm<Noise::kDiagonal>, Real>, device,
                                  {Solver::kEuler, Solver::kMilstein, Solver::kSrk});
  expect_closed_form_matches_twin(closed_form<TestForm<Noise::kAdditive>, Real>, device,
                                  {Solver::kMilstein, Solver::kSrk, Solver::kShark});
}

}  // namespace fusde
