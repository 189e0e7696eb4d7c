#include "shared/solve_support.hpp"

namespace fusde {

DenseSource field_source(const MlpLayout& layout, int layer, Index state) {
  const bool first = layer == 0;
  const bool last = layer == layout.hidden_layers();
  return {.weights = layout.weight_offset(layer),
          .biases = layout.bias_offset(layer),
          .outputs = static_cast<int>(last ? state : layout.sizes[layer + 1]),
          .output_stride = static_cast<int>(last ? layout.outputs() / state : 1),
          .features = static_cast<int>(first ? state : layout.sizes[layer]),
          .conditions = static_cast<int>(first ? layout.inputs() - 1 - state : 0),
          .has_time = first};
}

DenseSource readout_source(const MlpLayout& layout) {
  return {.weights = 0,
          .biases = layout.bias_offset(0),
          .outputs = static_cast<int>(layout.outputs()),
          .output_stride = 1,
          .features = static_cast<int>(layout.inputs()),
          .conditions = 0,
          .has_time = false};
}

std::vector<Evaluation<float>> narrowed(const std::vector<Evaluation<double>>& schedule) {
  const auto narrow = [](const Update<double>& u) {
    return Update<float>{static_cast<float>(u.state_drift),
                         static_cast<float>(u.state_noise),
                         static_cast<float>(u.probe_state),
                         static_cast<float>(u.probe_probe),
                         static_cast<float>(u.probe_drift),
                         static_cast<float>(u.probe_noise),
                         u.step,
                         u.output};
  };
  std::vector<Evaluation<float>> result;
  result.reserve(schedule.size());
  for (const auto& [time, update_count, updates] : schedule) {
    result.push_back({static_cast<float>(time), update_count, {narrow(updates[0]), narrow(updates[1])}});
  }
  return result;
}

ForwardResult allocate_result(const FusedSolve& solve, ForwardRequest request) {
  const Index width = request.readout != nullptr ? request.readout->layout.outputs() : solve.state();
  ForwardResult result{.outputs = solve.start.empty_like({solve.batch(), solve.points, width})};
  if (request.ends) result.ends = solve.start.empty_like({2, solve.batch(), solve.state()});
  return result;
}

SolveGradients allocate_gradients(const FusedSolve& solve, GradientRequest request) {
  SolveGradients gradients{.start = solve.start.empty_like(solve.start.shape())};
  if (request.parameters) {
    gradients.drift = solve.start.empty_like(solve.drift.parameters.shape());
    gradients.diffusion = solve.start.empty_like(solve.diffusion.parameters.shape());
  }
  if (request.increments) gradients.increments = filled(solve.start, solve.increments.shape(), 0);
  return gradients;
}

DualResult allocate_dual_result(const FusedSolve& solve, GradientRequest request) {
  return {allocate_result(solve, {}).outputs, allocate_gradients(solve, request)};
}

}  // namespace fusde
