// Host-side preparation that both back ends do for a fused solve.
#pragma once

#include <vector>

#include <fusde/kernels/backend.hpp>

#include <fusde/kernels/portable.hpp>

namespace fusde {

/// Where the numbers of one dense block lie in an MLP's flat parameters. A block is a hidden layer, a readout, or a
/// head: the rows of a field's last layer that belong to one control channel. A field's first layer takes
/// [time, state, condition]; there the features are the state, and elsewhere they are all the inputs.
struct DenseSource {
  Index weights;
  Index biases;
  int outputs;
  int output_stride;
  int features;
  int conditions;
  bool has_time;

  FUSDE_PORTABLE Index bias(int output) const { return biases + Index{output} * output_stride; }
  FUSDE_PORTABLE Index time(int output) const { return weights + Index{output} * output_stride * inputs(); }
  FUSDE_PORTABLE Index feature(int output, int index) const { return time(output) + (has_time ? 1 : 0) + index; }
  FUSDE_PORTABLE Index condition(int output, int index) const { return feature(output, features + index); }
  FUSDE_PORTABLE int inputs() const { return (has_time ? 1 : 0) + features + conditions; }

  /// The same block for a later control channel.
  FUSDE_PORTABLE DenseSource head(int channel) const {
    DenseSource shifted = *this;
    shifted.weights += Index{channel} * inputs();
    shifted.biases += channel;
    return shifted;
  }
};

/// For the last layer, this is the head of channel 0.
DenseSource field_source(const MlpLayout& layout, int layer, Index state);
DenseSource readout_source(const MlpLayout& layout);

/// Allocates all but the checkpoints, whose layout is the back end's.
ForwardResult allocate_result(const FusedSolve& solve, ForwardRequest request);
/// The gradient of the increments starts at zero; the others are uninitialised.
SolveGradients allocate_gradients(const FusedSolve& solve, GradientRequest request);
DualResult allocate_dual_result(const FusedSolve& solve, GradientRequest request);

}  // namespace fusde
