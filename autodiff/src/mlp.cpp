#include <fusde/autodiff/mlp.hpp>

#include <algorithm>
#include <cmath>
#include <utility>

#include <fusde/autodiff/ops.hpp>
#include <fusde/core/error.hpp>

namespace fusde {
namespace {

constexpr Index kMaxSize = Index{1} << 24;
constexpr Index kMaxParameters = Index{1} << 30;

void check(const MlpLayout& layout) {
  require(layout.sizes.size() >= 2, "an MLP needs an input size and an output size");
  double parameters = 0;
  for (int layer = 0; layer <= layout.layers(); ++layer) {
    const Index size = layout.sizes[layer];
    require(size >= 1 && size <= kMaxSize, "an MLP's sizes must be from 1 to ", kMaxSize, ", not ", size);
    if (layer > 0) parameters += static_cast<double>((layout.sizes[layer - 1] + 1) * size);
  }
  require(parameters <= kMaxParameters, "an MLP can have at most 2^30 parameters, and this one has ", parameters);
}

Mlp trainable(const MlpLayout& layout, std::vector<double> flat, const DevicePtr& device, DType dtype) {
  const Shape shape{std::ssize(flat)};
  return {layout, Var::leaf(Tensor(Array(shape, std::move(flat)).as(dtype), device))};
}

}  // namespace

Ids MlpLayout::apply(Graph& graph, int port, Ids x) const {
  for (int layer = 0; layer < layers(); ++layer) {
    if (layer > 0) x = graph.map(map_of(activation), x);
    const auto [in, out] = std::array{static_cast<int>(sizes[layer]), static_cast<int>(sizes[layer + 1])};
    x = graph.dense({port, sequence(static_cast<int>(weight_offset(layer)), out, in), sequence(0, in), port,
                     sequence(static_cast<int>(bias_offset(layer)), out)},
                    x, true);
  }
  return final_tanh ? graph.map({MapOp::kTanh}, x) : x;
}

Mlp::Mlp(MlpLayout layout, Var parameters) : layout_(std::move(layout)), parameters_(std::move(parameters)) {
  check(layout_);
  require(parameters_.shape() == Shape{layout_.parameter_count()}, "[Mlp] sizes ", join(layout_.sizes), " take ",
          layout_.parameter_count(), " parameters, not shape ", parameters_.shape());
  for (int layer = 0; layer < layout_.layers(); ++layer) {
    const Var weight = slice(parameters_, 0, layout_.weight_offset(layer), layout_.bias_offset(layer));
    weights_.push_back(reshape(weight, {layout_.sizes[layer + 1], layout_.sizes[layer]}));
    biases_.push_back(slice(parameters_, 0, layout_.bias_offset(layer), layout_.weight_offset(layer + 1)));
  }
}

Mlp Mlp::random(const MlpLayout& layout, Seed seed, const DevicePtr& device, DType dtype) {
  check(layout);
  std::vector<double> flat;
  for (int layer = 0; layer < layout.layers(); ++layer) {
    const double bound = 1 / std::sqrt(static_cast<double>(layout.sizes[layer]));
    for (const Index end = layout.weight_offset(layer + 1); std::ssize(flat) < end;) {
      flat.push_back(bound * (2 * uniform_draw(seed, flat.size()) - 1));
    }
  }
  return trainable(layout, std::move(flat), device, dtype);
}

Mlp Mlp::from_arrays(const std::map<std::string, Array>& arrays, const std::string& name, Activation activation,
                     bool final_tanh, const DevicePtr& device, DType dtype) {
  MlpLayout layout{{}, activation, final_tanh};
  std::vector<double> flat;
  const auto append = [&](const std::string& key) {
    const auto found = arrays.find(key);
    require(found != arrays.end(), "tensor '", key, "' is missing");
    std::ranges::copy(found->second.values<double>(), std::back_inserter(flat));
    return found->second.shape();
  };
  for (int layer = 0; layer == 0 || arrays.contains(message(name, '.', layer, ".weight")); ++layer) {
    const Shape weight = append(message(name, '.', layer, ".weight"));
    const Shape bias = append(message(name, '.', layer, ".bias"));
    require(weight.size() == 2 && bias == Shape{weight[0]} && (layer == 0 || weight[1] == layout.sizes.back()),
            "layer '", name, '.', layer, "' has weight ", weight, " and bias ", bias, ", which do not fit the network");
    if (layer == 0) layout.sizes.push_back(weight[1]);
    layout.sizes.push_back(weight[0]);
  }
  return trainable(layout, std::move(flat), device, dtype);
}

std::map<std::string, Array> Mlp::to_arrays(const std::string& name) const {
  std::map<std::string, Array> arrays;
  for (int layer = 0; layer < layout_.layers(); ++layer) {
    arrays[message(name, '.', layer, ".weight")] = weights_[layer].value().to_array();
    arrays[message(name, '.', layer, ".bias")] = biases_[layer].value().to_array();
  }
  return arrays;
}

void Mlp::clip_weights() const {
  for (const Var& weight : weights_) {
    const double bound = 1 / static_cast<double>(weight.shape()[0]);
    backend_of(weight.value()).map({MapOp::kClamp, -bound, bound}, weight.value(), weight.value(), {});
  }
}

void Mlp::ignore_last_inputs(Index count) const {
  const Var first = weights_.front().detached();
  assign(first.value(), pad(slice(first, 1, 0, layout_.inputs() - count), 1, 0, count).value());
}

Var Mlp::operator()(const Var& inputs, bool fixed_order) const {
  require(parameters_.defined(), "[Mlp] the network is empty");
  Shape shape = inputs.shape();
  require(!shape.empty() && shape.back() == layout_.inputs(), "[Mlp] the network takes ", layout_.inputs(),
          " inputs, not shape ", shape);
  Var x = reshape(inputs, {shape.count() / shape.back(), shape.back()});
  for (int layer = 0; layer < layout_.layers(); ++layer) {
    if (layer > 0) x = elementwise(map_of(layout_.activation), x);
    x = matmul(x, weights_[layer], {.transpose_b = true, .fixed_order = fixed_order}) + biases_[layer];
  }
  shape.back() = layout_.outputs();
  return reshape(layout_.final_tanh ? tanh(x) : x, shape);
}

}  // namespace fusde
