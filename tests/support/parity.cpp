#include "support/parity.hpp"

#include <limits>

#include <nlohmann/json.hpp>

#include <fusde/autodiff/ops.hpp>
#include <fusde/core/names.hpp>
#include <fusde/gan/losses.hpp>

namespace fusde {

Safetensors compute_parity_case(const Safetensors& input, const DevicePtr& device, Route route, DType dtype) {
  require(input.metadata.contains("config"), "the case has no 'config' in its metadata");
  const nlohmann::json config = nlohmann::json::parse(input.metadata.at("config"));
  const auto array = [&](const std::string& name) -> const Array& {
    require(input.arrays.contains(name), "the case has no tensor '", name, "'");
    return input.arrays.at(name);
  };
  const auto tensor = [&](const std::string& name) { return Var(Tensor(array(name).as(dtype), device)); };
  const auto networks = [&](const std::string& side) {
    const auto activation =
        parse_name<Activation>("activation", kActivationNames, config.at("activation").get<std::string>());
    return Networks::from_arrays(input.arrays, side, activation, config.at("final_tanh").get<bool>(), device, dtype);
  };
  // A case states what the formula gives, whether or not reversible Heun is stable on it.
  const Stepping stepping{.times = TimeGrid(array("input.times").values<double>()),
                          .solver = parse_name<Solver>("solver", kSolverNames, config.at("solver").get<std::string>()),
                          .route = route,
                          .reversible_tolerance = std::numeric_limits<double>::infinity()};
  const Generator generator{networks("generator"), stepping};
  const Critic critic{networks("discriminator"), stepping};
  const Var condition = input.arrays.contains("input.condition") ? tensor("input.condition") : Var();
  const Var real = tensor("input.real");

  Safetensors output;
  Route ran = Route::kFused;
  const auto values = [&](const Solution& solution) {
    if (solution.route == Route::kUnfused) ran = Route::kUnfused;
    return solution.values;
  };
  const auto put = [&](const std::string& name, const Var& value, const Shape& shape) {
    output.arrays["expected." + name] = reshape(value, shape).value().to_array();
  };
  const auto put_gradient = [&](const std::string& name, const Var& loss, const Networks& side) {
    output.arrays.merge(side.with_parameters(grad(loss, side.parameters())).to_arrays("expected." + name));
  };
  const auto generate = [&](const Generator& from) {
    return values(from(tensor("input.initial_noise"), Control::from_increments(tensor("input.increments")), condition));
  };

  const Var fake = generate(generator.detached());
  const Shape batch{fake.shape()[0]};
  put("samples", fake, fake.shape());
  put("fake_score", values(critic.detached()(fake, condition)), batch);
  put("real_score", values(critic.detached()(real, condition)), batch);
  put_gradient("score_grad.generator", mean(values(critic(generate(generator), condition))), generator.networks);
  put_gradient("gap_grad.discriminator", score_gap(critic, real, fake, condition), critic.networks);
  const Var slope = critic_slope(critic, mix_paths(real, fake, tensor("input.mix")), condition);
  put("slope", slope, fake.shape());
  for (const auto& [name, kind] : {std::pair{"penalty", Penalty::kTwoSided}, {"one_sided", Penalty::kOneSided}}) {
    const Var penalty = gradient_penalty(slope, kind);
    put(name, penalty, {1});
    put_gradient(message(name, "_grad.discriminator"), penalty, critic.networks);
  }
  output.metadata = {{"route", name_of(kRouteNames, ran)}, {"device", device->name()}};
  return output;
}

}  // namespace fusde
