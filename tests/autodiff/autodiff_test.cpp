#include <cmath>
#include <functional>

#include <fusde/autodiff/mlp.hpp>
#include <fusde/autodiff/ops.hpp>
#include <fusde/autodiff/optimizers.hpp>
#include <fusde/kernels/devices.hpp>
#include <fusde/sde/control.hpp>
#include <fusde/sde/signature.hpp>

#include "support/checks.hpp"
#include "support/devices.hpp"

namespace fusde {
namespace {

FUSDE_ON_EVERY_DEVICE(Autodiff);

struct Op {
  const char* name;
  std::vector<Shape> inputs;
  std::function<Var(const Vars&)> apply;
  double lowest = -2;
};

std::vector<Op> every_op() {
  const auto unary = [](const char* name, Var (*function)(const Var&), double lowest = -2) {
    return Op{name, {{3, 7}}, [function](const Vars& x) { return function(x[0]); }, lowest};
  };
  std::vector<Op> ops{
      unary("tanh", tanh),
      unary("sigmoid", sigmoid),
      unary("softplus", softplus),
      unary("relu", relu),
      unary("lipswish", lipswish),
      unary("abs", abs),
      unary("exp", exp),
      unary("log", log, 0.2),
      unary("sqrt", sqrt, 0.2),
      unary("silu", silu),
      unary("gelu", gelu),
      unary("elu", elu),
      unary("expm1", expm1),
      unary("log1p", log1p, -0.7),
      unary("sin", sin),
      unary("interpolate",
            [](const Var& x) {
              return interpolate(x, {-1, 0, 0, 0.5, 1}, {3, 1, 2, 2, 4});
            }),
      unary("cos", cos),
      unary("atan", atan),
      unary("erf", erf),
      unary("transpose", transpose),
      unary("sum", sum),
      unary("mean", mean),
      {"affine", {{5}}, [](const Vars& x) { return affine(x[0], -3, 2); }},
      {"combine", {{2, 1, 3}, {4, 1}}, [](const Vars& x) { return combine(2, x[0], -0.5, x[1]); }},
      {"multiply", {{2, 3}, {3}}, [](const Vars& x) { return x[0] * x[1]; }},
      {"divide", {{}, {2, 3}}, [](const Vars& x) { return x[0] / x[1]; }, 0.5},
      {"pow", {{2, 3}, {3}}, [](const Vars& x) { return pow(x[0], x[1]); }, 0.5},
      {"maximum", {{2, 7}, {7}}, [](const Vars& x) { return maximum(x[0], x[1]); }},
      {"minimum", {{2, 7}, {7}}, [](const Vars& x) { return minimum(x[0], x[1]); }},
      {"clamp", {{2, 7}}, [](const Vars& x) { return clamp(x[0], -1, 0.5); }},
      {"where", {{2, 7}, {7}, {2, 1}}, [](const Vars& x) { return where(x[0], x[1], x[2]); }},
      {"layer_norm", {{2, 7}}, [](const Vars& x) { return layer_norm(x[0]); }},
      {"flatten", {{2, 3, 2}}, [](const Vars& x) { return flatten(x[0]); }},
      {"broadcast",
       {{3, 1}},
       [](const Vars& x) {
         return broadcast(x[0], {2, 3, 4});
       }},
      {"slice", {{2, 5, 3}}, [](const Vars& x) { return slice(slice(x[0], 1, 1, 4), 0, 1, 2); }},
      {"pad", {{2, 3}}, [](const Vars& x) { return pad(x[0], -1, 2, 1); }},
      {"concat",
       {{2, 1, 3}, {2, 4, 3}},
       [](const Vars& x) {
         return concat({x[0], Var(), x[1], x[0]}, 1);
       }},
      {"take",
       {{2, 4, 3}},
       [](const Vars& x) {
         return take(x[0], 1, {3, 0, 3, 3, 1});
       }},
      {"difference", {{2, 6}}, [](const Vars& x) { return difference(x[0], 1, 2); }},
      {"long sum", {{2, 150, 3}}, [](const Vars& x) { return mean(x[0], 1); }},
      {"interpolate",
       {{2, 3, 2}},
       [](const Vars& x) {
         return interpolate(x[0], TimeGrid({0, 1, 3}), TimeGrid({0.5, 1, 2.9}));
       }},
      {"signature", {{2, 4, 2}}, [](const Vars& x) { return signature(x[0], 3, Route::kUnfused).values; }}};
  for (const bool flip_a : {false, true}) {
    for (const bool flip_b : {false, true}) {
      ops.push_back(
          {"matmul", {flip_a ? Shape{5, 3} : Shape{3, 5}, flip_b ? Shape{18, 5} : Shape{5, 18}}, [=](const Vars& x) {
             return matmul(x[0], x[1], {flip_a, flip_b, flip_a && flip_b});
           }});
    }
  }
  for (const Activation activation :
       {Activation::kSoftplus, Activation::kLipswish, Activation::kTanh, Activation::kRelu}) {
    const MlpLayout layout{{3, 4, 5, 2}, activation, true};
    ops.push_back(
        {"mlp", {{2, 2, 3}, {layout.parameter_count()}}, [=](const Vars& x) { return Mlp(layout, x[1])(x[0]); }});
  }
  return ops;
}

// Compares first and second derivatives along a random direction with central differences, in float64, and then
// float32's results with float64's.
TEST_P(Autodiff, EveryOpHasRightFirstAndSecondDerivatives) {
  constexpr double kStep = 1e-5;
  for (const Op& op : every_op()) {
    SCOPED_TRACE(op.name);
    // The value, its slope and its curvature, `distance` along the direction.
    const auto along = [&](DType dtype, double distance) {
      Vars inputs;
      Vars direction;
      for (const Shape& shape : op.inputs) {
        direction.push_back(random(shape, 10 + inputs.size(), dtype));
        inputs.push_back(Var::leaf(
            combine(1, random(shape, inputs.size(), dtype, op.lowest, 2), distance, direction.back()).value()));
      }
      const auto derivative = [&](const Var& scalar) {
        const Vars gradients = grad(scalar, inputs, Gradient::kDifferentiable);
        Var total = sum(gradients[0] * direction[0]);
        for (std::size_t i = 1; i < inputs.size(); ++i) total = total + sum(gradients[i] * direction[i]);
        return total;
      };
      // The square makes the cotangent depend on the inputs, so that even a linear op's rule gets differentiated.
      const Var output = op.apply(inputs);
      const Var value = sum(square(output + random(output.shape(), 20, dtype)));
      const Var slope = derivative(value);
      return std::vector{value.value().item(), slope.value().item(), derivative(slope).value().item()};
    };
    const std::vector<double> here = along(DType::kFloat64, 0);
    const std::vector<double> ahead = along(DType::kFloat64, kStep);
    const std::vector<double> behind = along(DType::kFloat64, -kStep);
    for (const int order : {1, 2}) {
      EXPECT_NE(here[order], 0);
      EXPECT_NEAR(here[order], (ahead[order - 1] - behind[order - 1]) / (2 * kStep),
                  1e-6 * std::abs(here[order]) + 1e-8)
          << order;
    }
    EXPECT_LT(relative_error(along(DType::kFloat32, 0), here), 2e-5);
  }
}

TEST_P(Autodiff, OpsGiveTheRightValues) {
  const Var x = tensor({2, 3}, {1, 2, 3, 4, 5, 6});
  using Numbers = std::vector<double>;
  EXPECT_EQ(numbers(x * tensor({2, 1}, {1, -1}) + tensor({3}, {10, 20, 30})), (Numbers{11, 22, 33, 6, 15, 24}));
  EXPECT_EQ(numbers(concat({pad(slice(x, 1, 1, 2), 1, 1, 0), take(x, 1, {2, 0})}, 1)),
            (Numbers{0, 2, 3, 1, 0, 5, 6, 4}));
  EXPECT_EQ(numbers(transpose(x)), (Numbers{1, 4, 2, 5, 3, 6}));
  EXPECT_EQ(numbers(sum(x, 0)), (Numbers{5, 7, 9}));
  EXPECT_EQ(numbers(matmul(x, x, {.transpose_b = true})), (Numbers{14, 32, 32, 77}));
  EXPECT_EQ(numbers(count_below(x, tensor({3, 3}, {0, 2, 9, 2, 1, 9, 3, 7, 5}))), (Numbers{1, 1, 0, 3, 2, 1}));
}

TEST_P(Autodiff, CountsMatchPlainLoopsWithTiesAndNaN) {
  using Numbers = std::vector<double>;
  constexpr Index kColumns = 19;
  const auto coarse = [](Index rows, Seed seed) {
    const std::array special{std::nan(""), HUGE_VAL, -HUGE_VAL};
    Numbers values(rows * kColumns);
    for (std::size_t i = 0; i < values.size(); ++i) {
      const auto draw = split_seed(seed, i) % 200;
      values[i] = draw < special.size() ? special.at(draw) : static_cast<double>(draw) - 99;
    }
    return values;
  };
  for (const Index entries : {1, 2, 7, 16, 17, 256, 257, 1100}) {
    const Numbers x = coarse(9, 1);
    const Numbers table = coarse(entries, entries + 1);
    Numbers expected(x.size());
    for (std::size_t i = 0; i < x.size(); ++i) {
      for (std::size_t j = i % kColumns; j < table.size(); j += kColumns) expected[i] += table[j] < x[i] ? 1 : 0;
    }
    EXPECT_EQ(numbers(count_below(tensor({9, kColumns}, x), tensor({entries, kColumns}, table))), expected) << entries;
  }
}

TEST_P(Autodiff, LargeSumsAndProductsMatchPlainLoops) {
  constexpr Index kDepth = 9000;
  const Var a = random({kDepth, 5}, 1);
  const Var b = random({kDepth, 19}, 2);
  const std::vector<double> left = numbers(a);
  const std::vector<double> right = numbers(b);
  std::vector<double> product(Index{5} * 19);
  std::vector<double> sums(5);
  for (Index k = 0; k < kDepth; ++k) {
    for (Index i = 0; i < std::ssize(product); ++i) product[i] += left[k * 5 + i / 19] * right[k * 19 + i % 19];
    for (Index i = 0; i < 5; ++i) sums[i] += left[k * 5 + i];
  }
  EXPECT_LT(relative_error(numbers(matmul(a, b, {.transpose_a = true})), product), 1e-5);
  EXPECT_LT(relative_error(numbers(matmul(transpose(a), b)), product), 1e-5);
  EXPECT_LT(relative_error(numbers(sum(a, 0)), sums), 1e-6);
}

TEST_P(Autodiff, ANormHasZeroGradientAtZero) {
  const Var x = Var::leaf(tensor({3}, {0, 0, 0}).value());
  const Var slope = grad(square(sqrt(sum(square(x))) - 1), {x}, Gradient::kDifferentiable)[0];
  EXPECT_EQ(numbers(slope), std::vector<double>(3));
  EXPECT_TRUE(grad(sum(square(slope + 1)), {x})[0].value().to_array().all_finite());
}

// The expected values come from PyTorch's optimisers, for three steps on sum(x^3) from (1, -2).
TEST_P(Autodiff, OptimizersMatchPyTorch) {
  const auto after_three_steps = [&](const auto& method) {
    const Var x = Var::leaf(tensor({2}, {1, -2}, DType::kFloat64).value());
    Optimizer optimizer({x}, method);
    for (int step = 0; step < 3; ++step) optimizer.minimize(sum(x * square(x)));
    return numbers(x);
  };
  EXPECT_LT(relative_error(after_three_steps(Adam{.learning_rate = 0.1}), {0.704153795872, -2.300493790526}), 1e-10);
  EXPECT_LT(relative_error(after_three_steps(RmsProp{}), {0.788768361877, -2.236697748707}), 1e-10);
  EXPECT_LT(relative_error(after_three_steps(Adadelta{.weight_decay = 0.5}), {0.990323208668, -2.009724738002}), 1e-10);
}

TEST_P(Autodiff, AStepWithANonFiniteGradientIsSkippedAndCounted) {
  const Vars parameters{Var::leaf(tensor({1}, {1}).value()), Var::leaf(tensor({1}, {2}).value())};
  Optimizer optimizer(parameters, Adam{.learning_rate = 0.5});
  for (const double bad : {std::nan(""), HUGE_VAL, 1e30}) optimizer.step({tensor({1}, {1}), tensor({1}, {bad})});
  EXPECT_EQ(optimizer.skipped_steps(), 3);
  optimizer.step({tensor({1}, {1}), tensor({1}, {-1})});
  EXPECT_LT(relative_error(numbers(concat(parameters, 0)), {0.5, 2.5}), 1e-6);
}

TEST_P(Autodiff, AveragesArePlainOrExponential) {
  const Var x = tensor({1}, {100});
  WeightAverage average({x});
  for (const Index span : {1, 2, 3}) {
    assign(x.value(), tensor({1}, {static_cast<double>(2 * span)}).value());
    average.update(span);
  }
  EXPECT_FLOAT_EQ(average.values()[0].value().item(), 4);
  average.update(2);
  EXPECT_FLOAT_EQ(average.values()[0].value().item(), 5);
}

TEST_P(Autodiff, MismatchedOperandsAreNamed) {
  EXPECT_TRUE(fails_with("do not broadcast", [&] { random({2, 3}, 0) + random({2}, 0); }));
  EXPECT_TRUE(fails_with("float64", [&] { random({2}, 0) * random({2}, 0, DType::kFloat64); }));
  EXPECT_TRUE(
      fails_with("different devices", [&] { random({2}, 0) + Var(Tensor({2}, DType::kFloat32, cpu_device(1))); }));
  EXPECT_TRUE(fails_with("outside axis", [&] { take(random({2}, 0), 0, {2}); }));
  EXPECT_TRUE(fails_with("constant", [&] { grad(random({}, 0), {random({}, 0)}); }));
}

TEST(Tape, ALongChainNeitherOverflowsTheStackNorLeaks) {
  const DevicePtr device = cpu_device(1);
  {
    const Var x = Var::leaf(Tensor(Array({}, std::vector{0.0}), device));
    Var y = x;
    for (int i = 0; i < 200'000; ++i) y = combine(0.5, y, 0.5, y);
    EXPECT_EQ(grad(y, {x})[0].value().item(), 1);
  }
  EXPECT_EQ(device->pool().usage().live_bytes, 0);
}

}  // namespace
}  // namespace fusde
