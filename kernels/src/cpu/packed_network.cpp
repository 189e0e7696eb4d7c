#include "cpu/packed_network.hpp"

#include <algorithm>

namespace fusde::cpu {
namespace {

constexpr Index kGroupColumns = 128;

// Calls `visit(packed index, flat index)` down one column of a Dense.
template <class Visit>
void for_each_row(const Dense& dense, Index column, const DenseSource& head, int output, const Visit& visit) {
  const Index stride = dense.columns();
  Index at = dense.offset + column;
  const auto run = [&](Index flat, int count) {
    for (int i = 0; i < count; ++i, at += stride) visit(at, flat + i);
  };
  run(head.bias(output), 1);
  run(head.time(output), head.has_time ? 1 : 0);
  run(head.condition(output, 0), head.conditions);
  run(head.feature(output, 0), head.features);
}

}  // namespace

template <class Visit>
void PackedNetwork::for_each_column(const Visit& visit) const {
  for (const std::vector<Dense>* layers : {&hidden_, &last_}) {
    for (const Dense& dense : *layers) {
      for (int index = 0; index < dense.heads; ++index) {
        const DenseSource head = dense.source.head(dense.first_channel + index);
        for (int output = 0; output < head.outputs; ++output) {
          visit(dense, index * head.outputs + output, head, output);
        }
      }
    }
  }
}

PackedNetwork PackedNetwork::field(const FusedNetwork& network, Index state, bool for_backward) {
  const MlpLayout& layout = network.layout;
  PackedNetwork packed(layout);
  for (int layer = 0; layer < layout.hidden_layers(); ++layer) {
    packed.hidden_.push_back(packed.place(field_source(layout, layer, state), 0, 1));
  }
  const DenseSource head = field_source(layout, layout.hidden_layers(), state);
  const auto group = static_cast<int>(std::max<Index>(1, kGroupColumns / state));
  for (int channel = 0; channel < head.output_stride; channel += group) {
    packed.last_.push_back(packed.place(head, channel, std::min(group, head.output_stride - channel)));
  }
  packed.pack(network.parameters.data<float>(), for_backward);
  return packed;
}

PackedNetwork PackedNetwork::readout(const FusedNetwork& network) {
  PackedNetwork packed(network.layout);
  packed.last_.push_back(packed.place(readout_source(network.layout), 0, 1));
  packed.pack(network.parameters.data<float>(), false);
  return packed;
}

Dense PackedNetwork::place(const DenseSource& source, int first_channel, int heads) {
  const Dense dense{source, first_channel, heads, size_, transposed_size_};
  size_ += dense.depth() * dense.columns();
  transposed_size_ += dense.columns() * padded(source.features);
  return dense;
}

void PackedNetwork::pack(const float* flat, bool for_backward) {
  weights_ = aligned_zeros<float>(size_);
  if (for_backward) transposed_ = aligned_zeros<float>(transposed_size_);
  float* weights = weights_.get();
  for_each_column([&](const Dense& dense, Index column, const DenseSource& head, int output) {
    for_each_row(dense, column, head, output, [&](Index to, Index from) { weights[to] = flat[from]; });
    if (!for_backward) return;
    std::copy_n(flat + head.feature(output, 0), head.features,
                transposed_.get() + dense.transposed_offset + column * padded(head.features));
  });
}

void PackedNetwork::unpack(const float* packed, float* flat) const {
  for_each_column([&](const Dense& dense, Index column, const DenseSource& head, int output) {
    for_each_row(dense, column, head, output, [&](Index from, Index to) { flat[to] = packed[from]; });
  });
}

}  // namespace fusde::cpu
