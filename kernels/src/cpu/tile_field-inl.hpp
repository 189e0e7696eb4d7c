// One MLP field on one tile of paths, forward and backward, over Real or Dual.
#if defined(FUSDE_CPU_TILE_FIELD_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef FUSDE_CPU_TILE_FIELD_INL
#undef FUSDE_CPU_TILE_FIELD_INL
#else
#define FUSDE_CPU_TILE_FIELD_INL
#endif

#include <array>
#include <vector>

#include "cpu/packed_network.hpp"
#include "cpu/simd-inl.hpp"
#include "cpu/tile_matrix.hpp"

HWY_BEFORE_NAMESPACE();
namespace fusde::cpu::HWY_NAMESPACE {

template <class Number>
HWY_INLINE Number get(const TileMatrix& matrix, Index row, Index column) {
  const float* at = matrix.row(row) + column;
  if constexpr (kPlanes<Number> == 2) {
    return {load(at), load(at + matrix.plane)};
  } else {
    return load(at);
  }
}

HWY_INLINE void put(const TileMatrix& matrix, Index row, Index column, Real x) { store(matrix.row(row) + column, x); }
HWY_INLINE void put(const TileMatrix& matrix, Index row, Index column, Dual x) {
  store(matrix.row(row) + column, x.value);
  store(matrix.row(row) + column + matrix.plane, x.tangent);
}

/// A field's columns contracted with one step's increments. `sum` receives the result going forward, and holds its
/// cotangent going backward. The pointers are to the step's first channel in the tile's first path.
struct Contraction {
  TileMatrix sum;
  const float* increments;
  const float* tangents;  ///< Null for zero.
  float* gradient;        ///< Null if unwanted.
  Index path_stride;

  template <class Number>
  HWY_INLINE Number increment(Index row, Index channel) const {
    const Index at = row * path_stride + channel;
    if constexpr (kPlanes<Number> == 2) {
      return {increments[at], tangents != nullptr ? tangents[at] : 0.0F};
    } else {
      return increments[at];
    }
  }
};

/// `out = [extras, in] x weights`
HWY_INLINE void apply_dense(const PackedNetwork& network, const Dense& dense, Index rows, const TileMatrix& in,
                            const TileMatrix& out) {
  gemm(Gemm<float>{rows, dense.columns(), dense.depth(), in.top - dense.extras(), in.stride, 1, network.weights(dense),
                   dense.columns(), out.top, out.stride, false});
}

template <class Number>
class TileField {
 public:
  TileField(const PackedNetwork& network, TileMemory& memory, const TileMatrix& probe, bool for_backward)
      : network_(network), rows_(memory.rows()), inputs_{probe} {
    for (const Dense& dense : network.hidden()) {
      inputs_.push_back(memory.values(dense.columns(), 1));
      if (!for_backward) continue;
      slopes_.push_back(memory.values(dense.columns()));
      hidden_cotangents_.push_back(memory.cotangents(dense.columns()));
    }
    // Heads are not padded, so a head's last vector runs on into the next one, or into this slack. Those lanes end in
    // the state's padding, which nothing reads and whose cotangent is zero.
    const Dense& widest = network.last().front();
    const Index room = widest.outputs() - widest.source.outputs + padded(widest.source.outputs);
    heads_ = memory.values(room);
    if (for_backward) head_cotangents_ = memory.cotangents(room);
  }

  void set_rows(Index rows) { rows_ = rows; }

  /// The drift and the diffusion take turns, so that with few rows one's chain of dependent operations hides the
  /// other's.
  template <std::size_t kCount>
  static void forward(TileField& drift, const std::array<Contraction, 1>& drift_term, TileField& diffusion,
                      const std::array<Contraction, kCount>& noise_terms) {
    for (std::size_t layer = 0; layer < std::max(drift.hidden_layers(), diffusion.hidden_layers()); ++layer) {
      for (TileField* field : {&drift, &diffusion}) {
        if (layer < field->hidden_layers()) field->multiply_hidden(layer);
      }
      for (TileField* field : {&drift, &diffusion}) {
        if (layer < field->hidden_layers()) field->template activate_hidden<false>(layer);
      }
    }
    const Dense& drift_head = drift.network_.last().front();
    drift.multiply_heads(drift_head);
    for (const Dense& group : diffusion.network_.last()) {
      diffusion.multiply_heads(group);
      if (group.first_channel == 0) drift.contract(drift_head, drift_term);
      diffusion.contract(group, noise_terms);
    }
  }

  /// Adds to the probe's cotangent and, unless it is null, to the packed parameter gradient.
  template <std::size_t kCount>
  void backward(const std::array<Contraction, kCount>& contractions, const TileMatrix& probe_cotangent,
                float* gradient) {
    for (std::size_t layer = 0; layer < hidden_layers(); ++layer) {
      multiply_hidden(layer);
      activate_hidden<true>(layer);
    }
    const auto propagate = [&](const Dense& dense, std::size_t layer, const TileMatrix& cotangent) {
      if (gradient != nullptr) add_weight_gradient(dense, inputs_[layer], cotangent, gradient);
      const TileMatrix& target = layer == 0 ? probe_cotangent : hidden_cotangents_[layer - 1];
      const Index features = padded(dense.source.features);
      gemm(Gemm<float>{kPlanes<Number> * rows_, features, dense.outputs(), cotangent.top, cotangent.stride, 1,
                       network_.transposed(dense), features, target.top, target.stride,
                       layer == 0 || dense.first_channel > 0});
    };
    for (const Dense& group : network_.last()) {
      multiply_heads(group);
      reverse_contract(group, contractions);
      propagate(group, slopes_.size(), head_cotangents_);
    }
    for (std::size_t layer = slopes_.size(); layer-- > 0;) {
      scale(hidden_cotangents_[layer], slopes_[layer]);
      propagate(network_.hidden()[layer], layer, hidden_cotangents_[layer]);
    }
  }

 private:
  std::size_t hidden_layers() const { return network_.hidden().size(); }

  void multiply_hidden(std::size_t layer) {
    apply_dense(network_, network_.hidden()[layer], kPlanes<Number> * rows_, inputs_[layer], inputs_[layer + 1]);
  }

  void multiply_heads(const Dense& group) {
    apply_dense(network_, group, kPlanes<Number> * rows_, inputs_.back(), heads_);
  }

  template <bool kKeepSlopes>
  void activate_hidden(std::size_t layer) {
    switch (network_.activation()) {
      case Activation::kSoftplus: activate_layer<Activation::kSoftplus, kKeepSlopes>(layer); break;
      case Activation::kLipswish: activate_layer<Activation::kLipswish, kKeepSlopes>(layer); break;
      case Activation::kTanh: activate_layer<Activation::kTanh, kKeepSlopes>(layer); break;
      case Activation::kRelu: activate_layer<Activation::kRelu, kKeepSlopes>(layer); break;
    }
  }

  // The loops below copy what they read into locals: a vector store may alias anything, and would force reloads.

  template <Activation kActivation, bool kKeepSlopes>
  HWY_NOINLINE void activate_layer(std::size_t layer) {
    const TileMatrix values = inputs_[layer + 1];
    const TileMatrix slopes = kKeepSlopes ? slopes_[layer] : TileMatrix{};
    const Index columns = network_.hidden()[layer].columns();
    for (Index row = 0, rows = rows_; row < rows; ++row) {
      for (Index column = 0; column < columns; column += kLanes) {
        const Activated<Number> unit = activate<kActivation>(get<Number>(values, row, column));
        put(values, row, column, unit.value);
        if constexpr (kKeepSlopes) put(slopes, row, column, unit.slope);
      }
    }
  }

  template <std::size_t kCount>
  HWY_NOINLINE void contract(Dense group, std::array<Contraction, kCount> contractions) {
    const TileMatrix heads = heads_;
    const bool final_tanh = network_.final_tanh();
    const Index size = group.source.outputs;
    for (Index head = 0; head < group.heads; ++head) {
      const Index channel = group.first_channel + head;
      for (Index row = 0, rows = rows_; row < rows; ++row) {
        for (Index column = 0; column < size; column += kLanes) {
          const Number field = finish_field(final_tanh, get<Number>(heads, row, head * size + column)).value;
          for (const Contraction& with : contractions) {
            const Number before = channel == 0 ? constant<Number>(0.0F) : get<Number>(with.sum, row, column);
            put(with.sum, row, column, mul_add(field, with.increment<Number>(row, channel), before));
          }
        }
      }
    }
  }

  template <std::size_t kCount>
  HWY_NOINLINE void reverse_contract(Dense group, std::array<Contraction, kCount> contractions) {
    const TileMatrix heads = heads_;
    const TileMatrix cotangents = head_cotangents_;
    const bool final_tanh = network_.final_tanh();
    const Index size = group.source.outputs;
    for (Index head = 0; head < group.heads; ++head) {
      const Index channel = group.first_channel + head;
      for (Index row = 0, rows = rows_; row < rows; ++row) {
        std::array<Real, 2> increment_gradients{0.0F, 0.0F};
        for (Index column = 0; column < size; column += kLanes) {
          const Activated<Number> field = finish_field(final_tanh, get<Number>(heads, row, head * size + column));
          Number weight = constant<Number>(0.0F);
          for (std::size_t k = 0; k < kCount; ++k) {
            const Number cotangent = get<Number>(contractions[k].sum, row, column);
            weight = mul_add(cotangent, contractions[k].template increment<Number>(row, channel), weight);
            increment_gradients[k] = increment_gradients[k] + reported(cotangent * field.value);
          }
          put(cotangents, row, head * size + column, weight * field.slope);
        }
        for (std::size_t k = 0; k < kCount && contractions[k].gradient != nullptr; ++k) {
          contractions[k].gradient[row * contractions[k].path_stride + channel] += lane_sum(increment_gradients[k]);
        }
      }
    }
  }

  void scale(TileMatrix matrix, TileMatrix factors) {
    for (Index row = 0, rows = rows_; row < rows; ++row) {
      for (Index column = 0; column < matrix.stride; column += kLanes) {
        put(matrix, row, column, get<Number>(matrix, row, column) * get<Number>(factors, row, column));
      }
    }
  }

  void add_weight_gradient(const Dense& dense, const TileMatrix& in, const TileMatrix& cotangent, float* gradient) {
    gemm(Gemm<float>{dense.depth(), dense.columns(), kPlanes<Number> * rows_, in.top - dense.extras(), 1, in.stride,
                     cotangent.top, cotangent.stride, gradient + dense.offset, dense.columns(), true});
  }

  const PackedNetwork& network_;
  Index rows_;
  std::vector<TileMatrix> inputs_;  ///< Of each layer: the probe, then the hidden activations.
  std::vector<TileMatrix> slopes_;
  std::vector<TileMatrix> hidden_cotangents_;
  TileMatrix heads_{};
  TileMatrix head_cotangents_{};
};

}  // namespace fusde::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
