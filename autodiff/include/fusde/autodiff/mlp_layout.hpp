#pragma once

#include <array>
#include <string_view>
#include <vector>

#include <fusde/core/array.hpp>
#include <fusde/kernels/graph.hpp>

namespace fusde {

/// LipSwish is `0.909 x sigmoid(x)`.
enum class Activation { kSoftplus, kLipswish, kTanh, kRelu };
inline constexpr std::array<std::string_view, 4> kActivationNames{"softplus", "lipswish", "tanh", "relu"};

constexpr Map map_of(Activation activation) {
  constexpr std::array<Map, 4> kMaps{{{MapOp::kSoftplus}, {MapOp::kSilu, 0.909}, {MapOp::kTanh}, {MapOp::kRelu}}};
  return kMaps.at(static_cast<std::size_t>(activation));
}

/// The sizes of an MLP, and where its parameters lie in one flat vector: for each layer a row-major
/// [outputs, inputs] weight, then a bias.
struct MlpLayout {
  std::vector<Index> sizes;  ///< Inputs, each hidden width, outputs.
  Activation activation = Activation::kSoftplus;
  bool final_tanh = false;

  int layers() const { return static_cast<int>(sizes.size()) - 1; }
  int hidden_layers() const { return layers() - 1; }
  Index inputs() const { return sizes.front(); }
  Index outputs() const { return sizes.back(); }

  Index weight_offset(int layer) const {
    Index offset = 0;
    for (int k = 0; k < layer; ++k) offset += (sizes[k] + 1) * sizes[k + 1];
    return offset;
  }
  Index bias_offset(int layer) const { return weight_offset(layer) + sizes[layer] * sizes[layer + 1]; }
  Index parameter_count() const { return weight_offset(layers()); }

  /// The network as part of a program, with its parameters in `port`.
  Ids apply(Graph& graph, int port, Ids x) const;

  auto operator<=>(const MlpLayout&) const = default;  // NOLINT(modernize-use-nullptr): a false alarm.
};

}  // namespace fusde
