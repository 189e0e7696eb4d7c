#include <fusde/autodiff/scan_op.hpp>

#include <algorithm>
#include <utility>

#include <fusde/autodiff/ops.hpp>

namespace fusde {
namespace {

// Reading the layers back beats computing them again only while they stay in the caches.
constexpr Index kMostKeptBytes = Index{16} << 20;

struct ScanRun {
  std::shared_ptr<const Scan> scan;
  std::shared_ptr<const Itinerary> itinerary;
  Index spare_bytes;
  Scan::Tracking tracking;

  bool writes(std::size_t port) const { return scan->program().ports[port].role == Port::Role::kOutput; }

  void launch(const Scan& which, const std::vector<Tensor>& tensors) const {
    backend_of(*std::ranges::find_if(tensors, &Tensor::defined)).scan(which, *itinerary, tensors);
  }
};

Vars run_on_tape(ScanRun run, Vars ports);

std::vector<Tensor> tensors_of(const Vars& vars) {
  std::vector<Tensor> tensors;
  tensors.reserve(2 * vars.size() + 1);
  for (const Var& var : vars) tensors.push_back(var.value());
  return tensors;
}

// The backward pass gives J^T c, so its product with a cotangent u is c . J u: the tangent scan along u, differentiated
// with the cotangent c. The context's inputs are the scan's, with each c in its output's place.
Vars double_backward(const ScanRun& run, const RuleContext& context) {
  const std::size_t count = context.inputs.size();
  const bool again =
      std::ranges::any_of(context.inputs, &Var::tracked) || std::ranges::any_of(context.cotangents, &Var::tracked);
  Vars ports(2 * count);
  Vars variables;
  PortSet active(count);
  for (std::size_t i = 0; i < count; ++i) {
    const Var& input = context.inputs[i];
    active[i] = run.writes(i) ? input.defined() : context.cotangents[i].defined();
    if (run.writes(i)) {
      if (active[i]) ports[count + i] = input.value().empty_like(input.shape());
      continue;
    }
    ports[count + i] = context.cotangents[i];
    ports[i] = input;
    if (context.needed[i])
      ports[i] = variables.emplace_back(input.tracked() ? reshape(input, input.shape()) : Var::leaf(input.value()));
  }
  const Vars written = run_on_tape({{run.scan, &run.scan->tangent(active)}, run.itinerary, run.spare_bytes / 2}, ports);
  const Vars tangents(written.begin() + static_cast<Index>(count), written.end());
  Vars weights(count);
  for (std::size_t i = 0; i < count; ++i) weights[i] = run.writes(i) ? context.inputs[i] : Var();
  const Vars gradients =
      partial_vjp(tangents, weights, variables, again ? Gradient::kDifferentiable : Gradient::kConstant);
  Vars result = tangents;
  for (std::size_t i = 0, next = 0; i < count; ++i) {
    if (!run.writes(i) && context.needed[i]) result[i] = gradients[next++];
  }
  return result;
}

Vars backward(const ScanRun& run, const Tensor& checkpoints, const RuleContext& context) {
  const std::size_t count = context.inputs.size();
  Vars operands = context.inputs;
  std::vector<Tensor> gradients(count);
  PortSet active(count);
  for (std::size_t i = 0; i < count; ++i) {
    if (run.writes(i)) operands[i] = context.cotangents[i];
    active[i] = run.writes(i) ? operands[i].defined() : context.needed[i];
    if (context.needed[i]) gradients[i] = filled(checkpoints, operands[i].shape(), 0);
  }
  std::vector<Tensor> tensors = tensors_of(operands);
  tensors.insert(tensors.end(), gradients.begin(), gradients.end());
  tensors.push_back(checkpoints);
  run.launch(run.scan->adjoint(run.tracking, active), tensors);
  if (std::ranges::none_of(operands, &Var::tracked)) return {gradients.begin(), gradients.end()};
  return record(std::move(operands), gradients,
                [run](const RuleContext& outer) { return double_backward(run, outer); });
}

Vars run_on_tape(ScanRun run, Vars ports) {
  std::vector<Tensor> tensors = tensors_of(ports);
  std::vector<Tensor> outputs(ports.size());
  for (std::size_t i = 0; i < ports.size(); ++i) {
    if (run.writes(i)) outputs[i] = std::exchange(ports[i], {}).value();
  }
  if (std::ranges::none_of(ports, &Var::tracked)) {
    run.launch(*run.scan, tensors);
    return {outputs.begin(), outputs.end()};
  }
  for (const Var& port : ports) run.tracking.inputs.push_back(port.tracked());
  const auto checkpoint_shape = [&](bool keeps_layers) {
    run.tracking.keeps_layers = keeps_layers;
    return run.itinerary->checkpoint_shape(run.scan->recording(run.tracking).program());
  };
  Shape shape = checkpoint_shape(true);
  if (run.itinerary->batch * shape[1] * Index{sizeof(float)} > std::min(kMostKeptBytes, run.spare_bytes / 2))
    shape = checkpoint_shape(false);
  const Tensor checkpoints = std::ranges::find_if(tensors, &Tensor::defined)->empty_like(std::move(shape));
  tensors.push_back(checkpoints);
  run.launch(run.scan->recording(run.tracking), tensors);
  return record(std::move(ports), outputs, [run = std::move(run), checkpoints](const RuleContext& context) {
    return backward(run, checkpoints, context);
  });
}

}  // namespace

Vars run_scan(std::shared_ptr<const Scan> scan, Itinerary itinerary, Vars ports, Index spare_bytes) {
  return run_on_tape({std::move(scan), std::make_shared<const Itinerary>(std::move(itinerary)), spare_bytes},
                     std::move(ports));
}

}  // namespace fusde
