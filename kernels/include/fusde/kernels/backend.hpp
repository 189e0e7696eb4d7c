#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <span>

#include <fusde/core/tensor.hpp>
#include <fusde/kernels/map_op.hpp>
#include <fusde/kernels/recorder.hpp>
#include <fusde/kernels/scan.hpp>

namespace fusde {

/// A tensor seen as three axes, of which an operation works along the middle one.
struct Extents {
  Index outer;
  Index middle;
  Index inner;

  constexpr Index count() const { return outer * middle * inner; }
};

/// Element (o, m, i) lies at `offset + o * outer + m * middle + i`.
struct Strides {
  Index offset;
  Index outer;
  Index middle;
};

/// `[rows, depth] x [depth, columns]`; a transposed operand is stored the other way round.
struct Product {
  bool transpose_a = false;
  bool transpose_b = false;
  bool fixed_order = false;  ///< Makes each row's bits independent of the other rows and of their number.
};

struct ProductSizes {
  Index rows;
  Index columns;
  Index depth;
};

enum class DescentKind { kAdam, kRmsProp, kAdadelta };

struct Descent {
  DescentKind kind;
  double learning_rate;
  double momentum_decay;
  double square_decay;
  double epsilon;
  double weight_decay;
};

struct DescentState {
  Tensor momentum;  ///< For Adadelta, the mean square of its updates.
  Tensor square;
  Tensor accepted;  ///< One element: 0 turns the step into a no-op.
  Tensor steps;     ///< One element: the accepted steps, this one included.
};

/// Code from outside the library, in both forms. A back end runs the one that suits it.
struct UserKernel {
  Index tasks;
  std::function<void(Index task)> on_cpu;
  std::function<void(void* cuda_stream)> on_gpu;
};

inline constexpr int kMaxSignatureDepth = 6;
inline constexpr Index kSignaturePaths = 16;

/// A device's kernels. They write into tensors that the caller has allocated and checked.
class Backend : public Device {
 public:
  /// Element by element; `out` may be an operand. Operands that the op does not read are undefined.
  virtual void map(Map map, const Tensor& out, const Tensor& a, const Tensor& b) = 0;
  virtual void copy(Extents extents, const Tensor& out, Strides to, const Tensor& in, Strides from) = 0;
  /// Sums `in` over its middle axis, in an order that depends only on the extents.
  virtual void sum(Extents extents, const Tensor& out, const Tensor& in) = 0;
  /// `out[o, k, i] = in[o, indices[k], i]`, where `in` has the given extents.
  virtual void take(Extents extents, std::span<const Index> indices, const Tensor& out, const Tensor& in) = 0;
  /// `out[o, indices[k], i] += in[o, k, i]`, where `out` has the given extents.
  virtual void scatter_add(Extents extents, std::span<const Index> indices, const Tensor& out, const Tensor& in) = 0;
  /// `out[r, c]` is how many entries in column c of `table` are less than `in[r, c]`.
  virtual void count_below(const Tensor& out, const Tensor& in, const Tensor& table) = 0;
  /// The values of the Polyline with these knots, or else its slopes.
  virtual void interpolate(std::span<const double> x, std::span<const double> y, bool slopes, const Tensor& out,
                           const Tensor& in) = 0;
  virtual void matmul(Product product, ProductSizes sizes, const Tensor& out, const Tensor& a, const Tensor& b) = 0;
  /// Fills `out`, [paths, steps, channels], with the increments of the paths from `first_path` on.
  virtual void draw(const NoisePlan& plan, std::uint64_t first_path, const Tensor& out) = 0;
  /// Fills `out`, float32 [paths, bounds], with each path's `weighted_draw` as a one-hot row.
  virtual void draw_choices(Seed seed, std::uint64_t first_path, std::span<const double> bounds, const Tensor& out) = 0;
  /// `add_step_jumps` on each step of each path. `slopes`, [paths, steps, jumps, parameters], may be undefined.
  virtual void add_jumps(const Tensor& laws, std::span<const double> lengths, const Tensor& in, const Tensor& out,
                         const Tensor& slopes) = 0;
  virtual void descend(Descent descent, const DescentState& state, const Tensor& parameters,
                       const Tensor& gradient) = 0;

  /// Float32 path signatures, with paths along the last axis: `increments` is [steps, channels, paths], and `out` is
  /// [words of length 1 to `depth`, paths]. The paths must be a multiple of kSignaturePaths.
  virtual void signature(int depth, const Tensor& out, const Tensor& increments) = 0;
  virtual void signature_backward(int depth, const Tensor& gradient, const Tensor& increments, const Tensor& signature,
                                  const Tensor& cotangent) = 0;

  virtual void run(const UserKernel& kernel) = 0;
  /// The CPU refuses.
  virtual std::unique_ptr<Recorder> recorder();

  /// `tensors` has one for each port, undefined where the scan uses none.
  virtual void scan(const Scan& scan, const Itinerary& itinerary, std::span<const Tensor> tensors) = 0;

 protected:
  using Device::Device;
};

inline Backend& backend_of(const Tensor& tensor) { return dynamic_cast<Backend&>(*tensor.device()); }

/// A tensor of the given shape, with `like`'s type and device, that holds `value` everywhere.
Tensor filled(const Tensor& like, Shape shape, double value);

/// An op of one operand, in place, with the CPU's vector instructions.
void map_on_host(MapOp op, std::span<float> values);

/// Overwrites `to` with the numbers of `from`, which has as many.
void assign(const Tensor& to, const Tensor& from);

/// A copy that shares nothing with the original.
Tensor clone(const Tensor& tensor);

}  // namespace fusde
